// The process in which `shardloop dev` runs one build. Its arguments are the output format and the log level.
import { exitSoon } from "../base/exit.ts";
import { logStrayErrors } from "../config/stray-errors.ts";
import { LiveReport } from "../ops/plan/live-report.ts";
import { serveBuild } from "../sandbox/dev/serve-build.ts";
import { createLogger, type LogLevel } from "../telemetry/logger.ts";
import { printJson, printLines } from "./terminal/output.ts";
import { planLines, summaryLine } from "./terminal/views/plan.ts";

/** Decisions that come within this time of each other share their headings and their summary. */
const GATHER_MS = 100;

const [output, level] = process.argv.slice(2);
const log = createLogger({ level: level as LogLevel });
logStrayErrors(log);

// A terminal signals every process of the command. The parent decides when this one stops.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => {});
process.on("disconnect", () => exitSoon());
// The reader left, as `head` does.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const decisions = new LiveReport();
let isGathering = false;

function show(label = ""): void {
  isGathering = false;
  const report = decisions.take();
  if (report === undefined) return;
  if (output === "json") printJson(report, { compact: true });
  else printLines([...planLines(report, Date.now()), [summaryLine(report), label], ""]);
}

function gathering<T>(add: (news: T) => void): (news: T) => void {
  return (news) => {
    add(news);
    if (!isGathering) setTimeout(show, GATHER_MS);
    isGathering = true;
  };
}

await serveBuild(log, {
  decided: gathering((report) => decisions.add(report)),
  reviewed: gathering((review) => decisions.addReview(review)),
  planned(plan) {
    show();
    decisions.addPlan(plan);
    show(" That is what the admission hooks make of the objects that exist.");
  },
});
show();
await new Promise((flushed) => process.stdout.write("", flushed));
exitSoon();
