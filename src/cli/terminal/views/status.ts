import { describeObject } from "../../../../events/request.ts";
import { relativeTime } from "../../../base/relative-time.ts";
import type { FailedList, ObjectSample, WatchHealth } from "../../../engine/index.ts";
import { describeRoom } from "../../../engine/index.ts";
import { describeLoop } from "../../../ops/hot-loops.ts";
import { describeOtherConfigs, describeStalledShard } from "../../../ops/replicas.ts";
import type {
  BudgetStatus,
  Failure,
  HandlerStatus,
  ShardStatus,
  Status,
} from "../../../ops/status/status.ts";
import { bold, count, dim, green, header, indent, red, section, type Text, yellow } from "../output.ts";
import { table } from "../table.ts";
import { hookStatusLines } from "./admission.ts";

const WATCH_STYLES = { watching: green, starting: yellow, missing: yellow, retrying: red, stalled: red };

function forwarderText({ forwarder: { state, reportedAt = 0, unsent }, at }: Status): Text {
  if (state === "never-run") return red("has never run");
  const reported = `last reported ${relativeTime(reportedAt, at)}`;
  if (state === "stopped")
    return [
      red("stopped"),
      `, ${reported}. Changes go unnoticed, and the objects and watches below are as of then.`,
    ];
  return [green("running"), `, ${reported}`, unsent > 0 ? `, with ${count(unsent, "request")} to send` : ""];
}

export function budgetText({ spent, limit, nextFreeAt }: BudgetStatus, now: number): Text {
  const used = `${spent} of ${limit} in the last hour`;
  return spent >= limit ? yellow(used, describeRoom(nextFreeAt, now)) : used;
}

function overview(status: Status, inFleet: readonly Text[][]): Text[] {
  const { cluster, forwarder, configsDifferSince, resyncedAt, budget, at } = status;
  return table([
    [
      bold("Cluster"),
      cluster + (forwarder.watchSelector ? `, objects that match ${forwarder.watchSelector}` : ""),
    ],
    ...inFleet,
    [bold("Forwarder"), forwarderText(status)],
    ...(configsDifferSince === undefined
      ? []
      : [[bold("Replicas"), red(describeOtherConfigs(configsDifferSince, at))]]),
    [
      bold("Resync"),
      resyncedAt === undefined ? "has not run yet" : `last ran ${relativeTime(resyncedAt, at)}`,
    ],
    [bold("Deletions"), budgetText(budget, at)],
  ]);
}

function handlerRow({ name, mode, paused, budget, concurrency }: HandlerStatus, now: number): Text[] {
  const pause =
    paused &&
    yellow(
      `paused ${paused.fleet ? "with the fleet " : ""}${relativeTime(paused.at, now)}`,
      paused.reason ? `: ${paused.reason}` : "",
    );
  const facts: Text[] = [
    ...(budget ? [["deletions: ", budgetText(budget, now)]] : []),
    ...(concurrency ? [`${concurrency} at once`] : []),
    ...(pause ? [pause] : []),
  ];
  return [
    name,
    mode === "apply" ? mode : yellow(mode ?? "not in the running engine"),
    facts.map((fact, index) => [index > 0 ? "; " : "", fact]),
  ];
}

function shardRow(shard: ShardStatus): Text[] {
  const figure = (amount: number | undefined, alarm: (text: Text) => Text): Text =>
    amount === 0 ? "0" : alarm(String(amount ?? "?"));
  return [
    shard.name,
    String(shard.objects),
    String(shard.backlog ?? "?"),
    figure(shard.failing, red),
    figure(shard.held, yellow),
    figure(shard.overdue, red),
    figure(shard.deadLetters, red),
    shard.selector || dim("(everything)"),
  ];
}

/** Where the handler declares the watch, if it has another of the same resource. */
function distinctionOf(watch: WatchHealth, all: readonly WatchHealth[]): string {
  const { handler, resource, namespace, declaredIn, labelSelector } = watch;
  const alike = all.filter(
    (one) => one.handler === handler && one.resource === resource && one.namespace === namespace,
  );
  if (alike.length < 2 || declaredIn === undefined) return "";
  return labelSelector ? ` (${declaredIn}: ${labelSelector})` : ` (${declaredIn})`;
}

function watchRow(watch: WatchHealth, status: Status): Text[] {
  const { handler, resource, namespace, state, lastContactAt, error } = watch;
  return [
    handler,
    (namespace === undefined ? resource : `${resource} in ${namespace}`) +
      distinctionOf(watch, status.watches),
    (status.forwarder.state === "running" ? WATCH_STYLES[state] : dim)(state),
    lastContactAt === undefined ? "never" : relativeTime(lastContactAt, status.at),
    error ?? "",
  ];
}

function failedListRow({ handler, resource, namespace, error }: FailedList): Text[] {
  return [handler, namespace === undefined ? resource : `${resource} in ${namespace}`, red(error)];
}

function more({ count: all, examples }: { count: number; examples: readonly unknown[] }): Text[] {
  return all > examples.length ? [dim(`and ${all - examples.length} more`)] : [];
}

function sampleLines(sample: ObjectSample): Text[] {
  return [
    ...sample.examples.map(({ handler, object }) => [describeObject(object), dim(`  (${handler})`)]),
    ...more(sample),
  ];
}

function failureLines({ handler, object, message, nextAttemptAt }: Failure, now: number): Text[] {
  const next = nextAttemptAt === undefined ? "" : `, next attempt due ${relativeTime(nextAttemptAt, now)}`;
  return [[describeObject(object), dim(`  (${handler}${next})`)], ...indent([message], 4)];
}

function warningLines({ warnings = { count: 0, examples: [] } }: Status): Text[] {
  const lines = warnings.examples.flatMap(({ handler, object, message }) => [
    [describeObject(object), dim(`  (${handler})`)],
    ...indent([message], 4),
  ]);
  return [...lines, ...more(warnings)];
}

/** `inFleet` has the rows that a cluster of a fleet adds to the overview. */
export function statusLines(status: Status, inFleet: readonly Text[][] = []): Text[] {
  const { handlers, shards, watches, failures, at } = status;
  const shardHeader = header(
    "SHARD",
    "OBJECTS",
    "BACKLOG",
    "FAILING",
    "HELD",
    "OVERDUE",
    "DEAD LETTERS",
    "SELECTOR",
  );
  const watchRows = watches.map((watch) => watchRow(watch, status));
  return [
    ...overview(status, inFleet),
    "",
    ...section("Handlers", table(handlers.map((handler) => handlerRow(handler, at)))),
    ...hookStatusLines(status.hooks, at),
    ...section("Shards", [
      ...table([shardHeader, ...shards.map(shardRow)]),
      ...shards.flatMap(({ name, error }) => (error === undefined ? [] : [red(`${name}: ${error}`)])),
      ...shards.flatMap(({ name, stalledMs }) =>
        stalledMs ? [red(describeStalledShard(name, stalledMs))] : [],
      ),
    ]),
    ...section(
      "Watches",
      watches.length === 0
        ? []
        : table([header("HANDLER", "RESOURCE", "STATE", "LAST ANSWER"), ...watchRows]),
    ),
    ...section("Resync could not list", table((status.resyncFailedLists ?? []).map(failedListRow))),
    ...section("No shard matches", sampleLines(status.unsharded)),
    ...section("Several shards match", sampleLines(status.overlapping)),
    ...section("Hot loops, being slowed", [
      ...status.hotLoops.examples.flatMap((loop) => [
        [describeObject(loop.for), dim(`  (${loop.handler})`)],
        ...indent([describeLoop(loop)], 4),
      ]),
      ...more(status.hotLoops),
    ]),
    ...section("Warnings", warningLines(status)),
    ...section("Failing", [
      ...failures.examples.flatMap((failure) => failureLines(failure, at)),
      ...more(failures),
    ]),
  ].slice(0, -1);
}
