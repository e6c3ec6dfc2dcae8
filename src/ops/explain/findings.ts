import { describeObject, type ObjectRef } from "../../../events/request.ts";
import type { Kind } from "../../api/kind.ts";
import { relativeTime } from "../../base/relative-time.ts";
import type {
  ActiveHandler,
  BudgetUse,
  Checkpoint,
  ClusterHealth,
  Lease,
  QueueDepth,
  Settings,
  SlotPool,
} from "../../engine/index.ts";
import {
  budgetOf,
  budgetSetting,
  describeRoom,
  hasSlot,
  isAlive,
  isHot,
  isInNamespaces,
  isPausedObject,
  type Ownership,
  ownershipOf,
  PAUSE_ANNOTATION,
  type Pause,
  wasPausedByAnnotation,
} from "../../engine/index.ts";
import { resourceName } from "../../kube/objects.ts";
import { describeWatch } from "../../telemetry/watch-health.ts";
import { isOverdue } from "../checkpoints.ts";
import { describeLoop, hotLoopOf } from "../hot-loops.ts";
import { isEnabled } from "../in-effect.ts";
import { describeStalledShard } from "../replicas.ts";
import type { Live } from "./live.ts";

/** All that is known of one object under one handler. */
export interface Facts {
  readonly now: number;
  readonly settings: Settings;
  readonly handler: ActiveHandler;
  readonly kind: Kind;
  readonly object: ObjectRef;
  readonly live: Live;
  readonly checkpoint: Checkpoint | undefined;
  readonly lease: Lease | undefined;
  /** In a fleet. */
  readonly health?: ClusterHealth;
  readonly pause: Pause | undefined;
  readonly budget: BudgetUse;
  readonly slots: SlotPool;
  /** The shard that its requests go to. */
  readonly shard: string;
  /** Of that shard's queue. */
  readonly depth: QueueDepth | undefined;
}

export interface Finding {
  /** Stable, for programs. */
  readonly code: string;
  readonly message: string;
}

type Rules = Readonly<Record<string, (facts: Facts) => string | false | undefined>>;

/** Undefined unless the live object is at hand. */
function ownershipIn({
  settings,
  handler,
  object: ref,
  live,
  slots,
}: Pick<Facts, "settings" | "handler" | "object" | "live" | "slots">): Ownership | undefined {
  return live.state === "found"
    ? ownershipOf(settings, handler, { ref, object: live, hasSlot: hasSlot(ref, slots) })
    : undefined;
}

function leftOutBy(facts: Facts): string | undefined {
  const ownership = ownershipIn(facts);
  return ownership?.ours === false ? ownership.why : undefined;
}

/** Each of these means that the engine does not look at the object at all, so the first is the whole answer. */
const OUT_OF_SIGHT: Rules = {
  "not-found": ({ live, object }) =>
    live.state === "absent" &&
    `The cluster has no ${describeObject(object)}. Check the name${object.namespace ? " and the namespace" : ""}.`,
  "excluded-namespace": ({ settings, object }) =>
    !isInNamespaces(settings.namespaces, object) &&
    `The config's namespaces leave out ${object.namespace ?? object.name}. Change namespaces.include or namespaces.exclude.`,
  "not-selected": (facts) =>
    leftOutBy(facts) === "selector" &&
    `Its labels do not match this engine's --watch-label-selector, ${facts.settings.watchSelector?.text}. Ask with the --state-dir of the process that has it.`,
  "handler-not-running": ({ lease, handler }) =>
    lease !== undefined &&
    !isEnabled(lease, handler.definition.name) &&
    "The engine last ran without this handler. Restart or deploy it with this config.",
  "not-concerned": (facts) =>
    facts.checkpoint === undefined &&
    leftOutBy(facts) === "concerns" &&
    "The handler's concerns function leaves this object out. Compare the object with that, and with any options.",
  "no-shard": (facts) =>
    (facts.live.state === "found"
      ? !leftOutBy(facts) && !ownershipIn(facts)?.shard
      : facts.checkpoint?.shard === null) &&
    "No shard matches its labels. Relabel it, or add a last shard with no selector.",
};

function troubledWatches({ lease, now, handler, kind, object }: Facts): string[] {
  const watches = isAlive(lease, now) ? (lease?.report.watches ?? []) : [];
  return (
    watches
      .filter((watch) => watch.handler === handler.definition.name && watch.state !== "watching")
      .filter(({ namespace }) => namespace === undefined || namespace === object.namespace)
      // A related kind that is not installed has no changes to miss.
      .filter(({ state, resource }) => state !== "missing" || resource === resourceName(kind))
      .map((watch) => describeWatch(watch, now))
  );
}

function nextAttempt({ checkpoint, now }: Facts): string {
  if (checkpoint?.claim !== undefined) return "An attempt is under way.";
  if (checkpoint?.due === undefined)
    return 'It is tried again when it changes, at resync, or by "shardloop reconcile".';
  return `The next attempt ${checkpoint.due.at > now ? "is" : "was"} due ${relativeTime(checkpoint.due.at, now)}.`;
}

const IN_THE_WAY: Rules = {
  "cluster-down": ({ health, now }) =>
    health?.state === "down" &&
    `The engine found this cluster down ${relativeTime(health.since, now)}, and its work waits. ${health.error ?? ""}`.trim(),
  "forwarder-stopped": ({ lease, now, health }) =>
    health?.state !== "down" &&
    !isAlive(lease, now) &&
    `${lease ? `The forwarder last reported ${relativeTime(lease.report.at, now)}` : "No forwarder has ever run"}, so changes go unnoticed. Start "shardloop run", or on AWS read the forwarder's logs.`,
  "watch-down": (facts) => {
    const troubled = troubledWatches(facts);
    return troubled.length > 0 && `Changes may go unnoticed: ${troubled.join("; ")}`;
  },
  "observe-mode": ({ handler }) =>
    handler.mode === "observe" &&
    "The handler is in observe mode, and writes nothing. Set mode: apply, and run without --dry-run.",
  paused: ({ pause, now, handler, settings }) =>
    pause &&
    `Writes were paused ${relativeTime(pause.at, now)}${pause.reason ? ` (${pause.reason})` : ""}. Run "shardloop resume ${handler.definition.name}${settings.fleet && !pause.fleet ? ` --cluster ${settings.clusterName}` : ""}".`,
  "paused-by-annotation": ({ live, checkpoint }) =>
    (live.state === "found"
      ? isPausedObject(live)
      : checkpoint?.last !== undefined && wasPausedByAnnotation(checkpoint.last)) &&
    `It has the annotation ${PAUSE_ANNOTATION}. Remove that to resume.`,
  blocked: ({ checkpoint }) => checkpoint?.last?.outcome === "blocked" && checkpoint.last.message,
  "hot-loop": ({ checkpoint, now }) =>
    checkpoint !== undefined &&
    isHot(checkpoint.loop, now) &&
    `It is being slowed: ${describeLoop(hotLoopOf(checkpoint, []))}`,
  "over-budget": ({ checkpoint, budget: { spent, nextFreeAt }, now, settings, handler }) =>
    checkpoint?.last?.outcome === "over-budget" &&
    (settings.fleet !== undefined && spent < budgetOf(settings, handler).limit
      ? (checkpoint.last.message ?? "A deletion is held by the fleet's budget.")
      : `A deletion is held by the budget: ${spent} made in the last hour${describeRoom(nextFreeAt, now)}. Review with "shardloop plan", then wait, or raise ${budgetSetting(budgetOf(settings, handler))} and restart or deploy.`),
  "waiting-for-slot": ({ checkpoint, slots, now }) => {
    const holders = slots.holders.map(
      ({ object, since }) => `${describeObject(object)} (taken ${relativeTime(since, now)})`,
    );
    return (
      checkpoint?.last?.outcome === "waiting-for-slot" &&
      (holders.length === 0
        ? "It waits for a slot, and one is now free."
        : `It waits for a slot, held by ${holders.join(", ")}. Explain a holder to see what keeps it.`)
    );
  },
  failing: (facts) => {
    const { error, attempts = 0 } = facts.checkpoint ?? {};
    const streak = attempts > 1 ? `, after ${attempts} attempts` : "";
    return (
      error &&
      `It failed ${relativeTime(error.at, facts.now)}${streak}: ${error.message.replace(/\.?$/, ".")} ${nextAttempt(facts)}`
    );
  },
  overdue: ({ checkpoint, now, depth }) =>
    checkpoint !== undefined &&
    isOverdue(checkpoint, now) &&
    `No worker has taken it, though it is overdue. Its shard's backlog is ${depth?.backlog ?? "unknown"}: check that the shard's worker runs and keeps up.`,
  "shard-stalled": ({ shard, depth }) =>
    depth?.stalledMs !== undefined && describeStalledShard(shard, depth.stalledMs),
  "dead-letters": ({ depth }) =>
    depth !== undefined &&
    depth.deadLetters > 0 &&
    `Its shard has dead letters (${depth.deadLetters}), and a request for it may be among them. Run "shardloop redrive".`,
  "never-seen": ({ checkpoint, live, depth }) =>
    (checkpoint === undefined ||
      (live.state === "found" && checkpoint.uid !== undefined && checkpoint.uid !== live.metadata.uid)) &&
    `It has never been reconciled${checkpoint ? " since it was created again" : ""}${depth?.backlog ? `, and its shard's backlog is ${depth.backlog}` : ""}. Run "shardloop reconcile" to ask for it now.`,
  "left-out": (facts) => {
    const ownership = ownershipIn(facts);
    return (
      ownership?.ours === true &&
      ownership.awaitsDeletion &&
      "The handler's concerns function leaves it out. It keeps the handler's finalizer, and is finalized when it is deleted."
    );
  },
  warning: ({ checkpoint }) => {
    const warnings = (checkpoint?.last?.entries ?? []).filter(({ type }) => type === "warning");
    return warnings.length > 0 && `The handler warns: ${warnings.map(({ reason }) => reason).join("; ")}`;
  },
  waiting: ({ checkpoint, now }) => {
    const waits = (checkpoint?.last?.entries ?? []).flatMap(({ type, object, reason, at }) => {
      if (at !== undefined)
        return `to ${type} ${describeObject(object)} ${relativeTime(at, now)} (${reason})`;
      return type === "wait" ? `over ${describeObject(object)} (${reason})` : [];
    });
    return waits.length > 0 && `The handler is waiting ${waits.join("; and ")}.`;
  },
};

function applying(rules: Rules, facts: Facts): Finding[] {
  return Object.entries(rules).flatMap(([code, rule]) => {
    const message = rule(facts);
    return message ? [{ code, message }] : [];
  });
}

/** Every reason why the object is not being changed. None means that the handler wants no change. */
export function findingsFor(facts: Facts): Finding[] {
  const [unseen] = applying(OUT_OF_SIGHT, facts);
  return unseen === undefined ? applying(IN_THE_WAY, facts) : [unseen];
}
