import { createRequire } from "node:module";
import { Command } from "commander";
import { UsageError } from "../base/errors.ts";
import { printableLines } from "../base/printable.ts";
import * as copy from "./commands/copy.ts";
import * as dev from "./commands/dev.ts";
import * as doctor from "./commands/doctor.ts";
import * as explain from "./commands/explain.ts";
import * as forward from "./commands/forward.ts";
import * as init from "./commands/init.ts";
import * as manifests from "./commands/manifests.ts";
import * as pause from "./commands/pause.ts";
import * as place from "./commands/place.ts";
import * as plan from "./commands/plan.ts";
import * as reconcile from "./commands/reconcile.ts";
import * as redrive from "./commands/redrive.ts";
import * as release from "./commands/release.ts";
import * as restore from "./commands/restore.ts";
import * as resume from "./commands/resume.ts";
import * as run from "./commands/run.ts";
import * as sandbox from "./commands/sandbox.ts";
import * as status from "./commands/status.ts";
import * as trigger from "./commands/trigger.ts";
import * as types from "./commands/types.ts";
import { addCommonFlags, examples } from "./common.ts";

// A command's module imports what is heavy inside its action, so that --help stays quick.
const COMMAND_GROUPS: Readonly<Record<string, readonly { register(program: Command): void }[]>> = {
  "Start:": [sandbox, init],

  "Run:": [plan, dev, run],

  "Deploy:": [manifests, forward],

  "Inspect:": [status, explain, doctor],

  "Intervene:": [reconcile, trigger, redrive, pause, resume, restore, release],

  "Tools:": [types, place, copy],
};

/** Ignoring the flag would have a command do more than was asked. */
const WITHOUT_CLUSTER: Readonly<Record<string, string>> = {
  run: "It shares its queues with the whole fleet, and would drop the other clusters' requests. Use pause --cluster, or dev --cluster.",
  forward: "It forwards for the whole installation.",
  copy: "It copies the whole store.",
  sandbox: "It starts clusters of its own. For two, add --fleet.",
  init: "It uses no cluster.",
  place: "The rules are the same in every cluster.",
};

function refuseCluster(program: Command, command: Command): void {
  const why = WITHOUT_CLUSTER[command.name()];
  if (why !== undefined && program.opts().cluster !== undefined)
    throw new UsageError("FLAG_UNSUPPORTED", `${command.name()} does not take --cluster. ${why}`);
}

/** Commander quotes a mistyped argument, which may hold a password. */
function withoutStoreUrls(text: string): string {
  return text.replace(/(?<=postgres(?:ql)?:\/\/)\S*[:?=&;]\S*/g, "…");
}

export function createProgram(): Command {
  const { version, description } = createRequire(import.meta.url)("shardloop/package.json");
  const program = new Command("shardloop")
    .description(description)
    .version(version, "-V, --version", "show the version")
    .helpOption("-h, --help", "show help")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeErr: (text) => process.stderr.write(printableLines(withoutStoreUrls(text))) })
    .showHelpAfterError("Add --help for usage and examples.")
    .exitOverride()
    .hook("preAction", refuseCluster)
    .addHelpText(
      "after",
      examples(
        ["shardloop sandbox", "See it work, on a throwaway control plane"],
        ["shardloop plan", "See what it would change in your cluster"],
      ),
    );
  addCommonFlags(program);
  for (const [heading, commands] of Object.entries(COMMAND_GROUPS)) {
    program.commandsGroup(heading);
    for (const { register } of commands) register(program);
  }
  return program;
}
