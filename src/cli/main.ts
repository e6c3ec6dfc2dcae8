import { inspect } from "node:util";
import { CommanderError } from "commander";
import { ShardloopError, UsageError } from "../base/errors.ts";
import { exitSoon } from "../base/exit.ts";
import { logStrayErrors } from "../config/stray-errors.ts";
import { EXIT } from "./common.ts";
import { createProgram } from "./program.ts";
import { notice, red, yellow } from "./terminal/output.ts";

function report(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.usage;
  const text =
    error instanceof ShardloopError ? error.message : error instanceof Error ? error.stack : undefined;
  const [first = "", ...rest] = (text ?? inspect(error)).split("\n");
  notice(red("error: "), first);
  for (const line of rest) notice(line);
  return error instanceof UsageError ? EXIT.usage : EXIT.failure;
}

for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    // The reader left, as `head` does. The command still finishes its work and gives its exit code.
    if (error.code === "EPIPE") return;
    process.exitCode = EXIT.failure;
    if (stream === process.stdout) notice(red("error: "), `Cannot write the results: ${error.message}`);
  });
}

// A command that has a logger puts that in its place.
logStrayErrors({
  error: ({ handler, site, error }, message) =>
    notice(yellow("warning: "), `${handler}: ${site ? `${site}: ` : ""}${error} (${message})`),
});
process.on("uncaughtException", (error) => exitSoon(report(error)));

try {
  await createProgram().parseAsync();
} catch (error) {
  process.exitCode = report(error);
}

// A handler's module may hold a timer or a socket open, so leave once the output is flushed.
for (const stream of [process.stdout, process.stderr]) {
  await new Promise((resolve) => stream.write("", () => setImmediate(resolve)));
}
exitSoon();
