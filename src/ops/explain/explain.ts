import { type ObjectRef, objectId } from "../../../events/request.ts";
import { permissionsOf } from "../../api/declarations.ts";
import type { Kind } from "../../api/kind.ts";
import { makerOf } from "../../api/made-for.ts";
import type { ActiveHandler, Mode, Settings } from "../../engine/index.ts";
import {
  budgetOf,
  type Checkpoint,
  claimStateOf,
  dueAt,
  handlerNamed,
  manifestOf,
  nextLookAt,
  ownershipOf,
  ownKindOf,
  pauseOf,
  reachableShard,
  readBudget,
  readCheckpoint,
  readHealth,
  readHistory,
  readLease,
  readPauses,
  readSlots,
  refTo,
  resyncAt,
  type Summary,
  traitsOf,
} from "../../engine/index.ts";
import { groupOf, type KubeObject, resourceName } from "../../kube/objects.ts";
import { readableCheckpoints } from "../checkpoints.ts";
import { settingsInEffect } from "../in-effect.ts";
import { type ObjectName, resolveObject } from "../names.ts";
import type { Operator } from "../operator.ts";
import { type DeletedObject, deletedObject, recentDeletions } from "../restore/restore.ts";
import { type HookAccount, readHookAccounts } from "../reviews.ts";
import { type NotHere, notHere } from "../waves.ts";
import { type Facts, type Finding, findingsFor } from "./findings.ts";
import { type Live, lookUp, type MaybeCluster } from "./live.ts";

const MAX_RELATED = 5;

/** One handler's dealings with one of its own objects. Times are epoch milliseconds. */
export interface Account {
  readonly handler: string;
  readonly mode: Mode;
  readonly object: ObjectRef;
  readonly shard: { readonly name?: string; readonly why: string };
  readonly findings: readonly Finding[];
  readonly last?: Summary;
  /** A resync that finds nothing to change is not recorded, so there may have been some since `last`. */
  readonly omitsResyncs?: true;
  readonly lastError?: { readonly at: number; readonly message: string };
  readonly next?: { readonly at: number; readonly reason: string };
  /** Newest first. */
  readonly history: readonly Summary[];
  readonly deleted: readonly (DeletedObject & { readonly manifest: KubeObject })[];
}

export interface Explanation {
  readonly object: ObjectRef;
  readonly at: number;
  /** Absent when the API server could not be asked. */
  readonly exists?: boolean;
  readonly clusterError?: string;
  /** Those of the object itself, or of the objects for which a handler acts on it. */
  readonly accounts: readonly Account[];
  /** The admission hooks on its kind. Absent when there are none. */
  readonly hooks?: readonly HookAccount[];
  /** The handlers for its kind whose clusterSelector leaves this cluster out. Absent when there are none. */
  readonly notHere?: readonly NotHere[];
}

interface Subject {
  readonly handler: ActiveHandler;
  readonly kind: Kind;
  readonly object: ObjectRef;
}

function shardOf({
  settings,
  handler,
  object,
  live,
  checkpoint,
}: Pick<Facts, "settings" | "handler" | "object" | "live" | "checkpoint">): Account["shard"] {
  if (live.state !== "found") {
    const name = checkpoint?.shard ?? undefined;
    return { name, why: checkpoint ? "as of its last reconcile" : "its labels are not known" };
  }
  const { labels = {} } = live.metadata;
  const { shards } = settings;
  // The labels are explained even for an object that is left out for another reason.
  const ownership = ownershipOf({ shards, namespaces: {} }, handler, {
    ref: object,
    object: live,
    hasSlot: true,
  });
  const shard = shards.find(({ name }) => name === ownership.shard);
  const keys = new Set(shards.flatMap(({ selector }) => selector.map(({ key }) => key)));
  const described = [...keys].map((key) =>
    Object.hasOwn(labels, key) ? `${key}=${labels[key]}` : `no label ${key}`,
  );
  const has = `it has ${described.join(", ")}`;
  if (shard === undefined) return { why: `${has}, which no shard's selector matches` };
  if (keys.size === 0) return { name: shard.name, why: "it takes every object" };
  if (shard.selector.length === 0)
    return { name: shard.name, why: `${has}, and this shard takes what no earlier one matches` };
  const others = ownership.ours ? ownership.overlapping.filter((other) => other !== shard.name) : [];
  const also = others.length === 0 ? "" : `; so does ${others.join(", ")}, but the first wins`;
  return { name: shard.name, why: `${has}, which matches "${shard.selectorText}"${also}` };
}

function nextLook(
  checkpoint: Checkpoint | undefined,
  { resyncPeriodMs }: Settings,
  looksFirst: boolean,
  now: number,
): Account["next"] {
  if (checkpoint === undefined) return undefined;
  if (claimStateOf(checkpoint, now).name === "claimed") return { at: now, reason: "running" };
  const due = dueAt(checkpoint);
  if (due !== undefined) return { at: due, reason: checkpoint.due?.reason ?? "crash" };
  if (checkpoint.full === undefined) return undefined;
  const at = looksFirst ? nextLookAt(checkpoint, resyncPeriodMs, now) : resyncAt(checkpoint, resyncPeriodMs);
  return { at, reason: "resync" };
}

async function accountOf(operator: Operator, subject: Subject, live: Live): Promise<Account> {
  const { store, queues, clock } = operator;
  const { kind, object } = subject;
  const { name } = subject.handler.definition;
  const now = clock.now();
  const [checkpoint, history, lease, pauses, budget, slots, deletions, health] = await Promise.all([
    readCheckpoint(store, name, object),
    readHistory(store, name, object),
    readLease(store),
    readPauses(store),
    readBudget(store, now, budgetOf(operator.settings, subject.handler)),
    readSlots(store, name),
    recentDeletions(operator, { handler: name, object }),
    readHealth({ name: operator.settings.clusterName, store }),
  ]);
  const settings = settingsInEffect(operator.settings, lease);
  const handler = handlerNamed(settings, name) ?? subject.handler;
  const shard = shardOf({ settings, handler, object, live, checkpoint });
  const queue = reachableShard(settings, shard.name);
  const depth = await queues.depth(queue).catch(() => undefined);
  const pause = pauseOf(pauses, name);
  const facts: Facts = {
    now,
    settings,
    handler,
    kind,
    object,
    live,
    checkpoint,
    lease,
    health,
    pause,
    budget,
    slots,
    shard: queue,
    depth,
  };
  const failed = history.find(({ outcome }) => traitsOf(outcome).failed);
  const looksFirst = handler.definition.sideEffects === false;
  return {
    handler: name,
    mode: handler.mode,
    object,
    shard,
    findings: findingsFor(facts),
    last: checkpoint?.last,
    lastError: checkpoint?.error ?? (failed && { at: failed.at, message: failed.message ?? "" }),
    next: nextLook(checkpoint, settings, looksFirst, now),
    ...(looksFirst && { omitsResyncs: true }),
    history,
    deleted: deletions.map((deletion) => ({ ...deletedObject(deletion), manifest: manifestOf(deletion) })),
  };
}

/** The kinds that a handler reconciles, watches or writes. */
function kindsUsedBy({ definition, options }: ActiveHandler): Kind[] {
  return permissionsOf(definition, options).flatMap(({ target }) =>
    "kind" in target ? [target as Kind] : [],
  );
}

/** The own object for which a handler made this one with `owner: false`, as a list of one or none. */
function makersOf(handler: ActiveHandler, object: ObjectRef, live: Live): ObjectRef[] {
  const maker = live.state === "found" ? makerOf(object, live) : undefined;
  if (maker?.handler !== handler.definition.name) return [];
  const kind = ownKindOf(handler, maker);
  return kind ? [refTo(kind, maker)] : [];
}

/** The own objects for which a handler has made, judged or deleted this one, or which control it. */
async function relatedTo(
  operator: Operator,
  handler: ActiveHandler,
  object: ObjectRef,
  live: Live,
): Promise<ObjectRef[]> {
  if (!kindsUsedBy(handler).some(({ group, kind }) => group === object.group && kind === object.kind))
    return [];
  const deletions = await recentDeletions(operator);
  const { name } = handler.definition;
  const isIt = (other: { object: ObjectRef }): boolean => objectId(other.object) === objectId(object);
  const related = [
    ...makersOf(handler, object, live),
    ...deletions.filter((one) => one.handler === name && isIt(one)).map(({ owner }) => owner),
  ];
  for (const owner of (live.state === "found" && live.metadata.ownerReferences) || []) {
    const kind = ownKindOf(handler, { group: groupOf(owner.apiVersion), kind: owner.kind, name: owner.name });
    if (kind)
      related.push(
        refTo(kind, { name: owner.name, namespace: kind.namespaced ? object.namespace : undefined }),
      );
  }
  for await (const { object: owner, last } of readableCheckpoints(operator, name)) {
    if (last?.entries.some(isIt)) related.push(owner);
  }
  return [...new Map(related.map((owner) => [objectId(owner), owner])).values()].slice(0, MAX_RELATED);
}

/** Each kind that these handlers and hooks use, with the handler that uses it. */
function kindsOf({
  handlers = [],
  hooks = [],
}: Partial<NonNullable<Settings["elsewhere"]>>): { handler: string; kind: Kind }[] {
  return [
    ...handlers.flatMap((one) => kindsUsedBy(one).map((kind) => ({ handler: one.definition.name, kind }))),
    ...hooks.flatMap(({ handler, kinds }) =>
      kinds.filter(({ version }) => version !== "*").map((kind) => ({ handler, kind })),
    ),
  ];
}

/** Answers from the store, and adds what the API server says if it can be asked. */
export async function explain(
  operator: Operator,
  cluster: MaybeCluster,
  name: ObjectName,
): Promise<Explanation> {
  const { settings, store, clock } = operator;
  const elsewhere = kindsOf(settings.elsewhere ?? {});
  const { type, object } = await resolveObject(
    name,
    [...kindsOf({ ...settings, hooks: settings.admission?.hooks }), ...elsewhere].map(({ kind }) => kind),
    "kind that an enabled handler uses",
    cluster,
  );
  const absent = notHere(settings).filter(({ handler }) =>
    elsewhere.some((one) => one.handler === handler && resourceName(one.kind) === resourceName(type)),
  );
  const live = await lookUp(cluster, store, type, object);
  const accounts: Account[] = [];
  for (const handler of settings.handlers) {
    const isOwn = ownKindOf(handler, object) !== undefined;
    const owners = isOwn
      ? [object, ...makersOf(handler, object, live)]
      : await relatedTo(operator, handler, object, live);
    for (const owner of owners) {
      const kind = ownKindOf(handler, owner);
      if (kind === undefined) continue;
      const seen =
        owner === object || live.state === "unknown" ? live : await lookUp(cluster, store, kind, owner);
      accounts.push(await accountOf(operator, { handler, kind, object: owner }, seen));
    }
  }
  const known = live.state === "unknown" ? { clusterError: live.why } : { exists: live.state === "found" };
  const hooks = await readHookAccounts(operator, object);
  return {
    object,
    at: clock.now(),
    ...known,
    accounts,
    hooks,
    ...(absent.length > 0 && { notHere: absent }),
  };
}
