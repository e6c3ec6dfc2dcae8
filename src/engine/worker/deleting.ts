import type { ObjectRef } from "../../../events/request.ts";
import { inAnyVersion } from "../../kube/errors.ts";
import type { KubeObject, ResourceType } from "../../kube/objects.ts";
import { Access } from "../decide/access.ts";
import type { CheckedWrite } from "../decide/actions.ts";
import { BlockedError, classifyError } from "../errors.ts";
import {
  type Budget,
  budgetOf,
  budgetSetting,
  chargeDeletion,
  readBudget,
  settleFailedTry,
  type Try,
} from "../records/budget.ts";
import { type Deletion, listDeletions, packManifest, saveDeletion } from "../records/deletions.ts";
import type { Storage } from "../records/record.ts";
import { refOf } from "../routing.ts";
import { recordEvent } from "./events.ts";
import { clip } from "./summary.ts";
import type { WriterInputs } from "./writer-inputs.ts";

function overBudget(budget: Budget, nextFreeAt: number | undefined): BlockedError {
  return new BlockedError({
    outcome: "over-budget",
    code: "OVER_BUDGET",
    message:
      `The ${budget.fleet ? "fleet's " : ""}deletion budget of ${budget.limit} an hour is spent, so this deletion is held. ` +
      `Check with \`shardloop plan\` that the deletions are right, then wait, or raise ${budgetSetting(budget)} and restart or deploy.`,
    retryAt: nextFreeAt,
  });
}

/** The handler's budget in its cluster and, in a fleet, the one that all clusters share. */
function budgetsOf({ engine, handler }: Pick<WriterInputs, "engine" | "handler">): [Storage, Budget][] {
  const { settings, store, clock } = engine;
  const own: [Storage, Budget] = [engine, budgetOf(settings, handler)];
  if (settings.fleet === undefined || store.fleet === undefined) return [own];
  return [
    own,
    [
      { store: store.fleet, clock },
      { limit: settings.fleet.deletesPerHour, fleet: true },
    ],
  ];
}

/** A cluster that was restored from another's backup has objects with the same uids. */
function asSeenBy({ fleet }: Budget, { engine }: WriterInputs, attempt: Try): Try {
  if (!fleet) return attempt;
  const { uid, token, retries = uid } = attempt;
  const { clusterName } = engine.settings;
  return { uid: `${clusterName}/${uid}`, token, retries: `${clusterName}/${retries}` };
}

/** Throws if a budget is spent, and then leaves none charged. */
export async function charge(inputs: WriterInputs, attempt: Try): Promise<void> {
  for (const [storage, budget] of budgetsOf(inputs)) {
    const { granted, nextFreeAt } = await chargeDeletion(storage, budget, asSeenBy(budget, inputs, attempt));
    if (granted) continue;
    if (budget.fleet) await settleCharge(inputs, attempt, false);
    throw overBudget(budget, nextFreeAt);
  }
}

/** The same, but it charges nothing. */
export async function requireBudget(inputs: Pick<WriterInputs, "engine" | "handler">): Promise<void> {
  for (const [{ store, clock }, budget] of budgetsOf(inputs)) {
    const { spent, nextFreeAt } = await readBudget(store, clock.now(), budget);
    if (spent >= budget.limit) throw overBudget(budget, nextFreeAt);
  }
}

export async function settleCharge(
  inputs: WriterInputs,
  attempt: Try,
  mayHaveHappened: boolean,
): Promise<void> {
  for (const [storage, budget] of budgetsOf(inputs))
    await settleFailedTry(storage, budget, asSeenBy(budget, inputs, attempt), mayHaveHappened);
}

/** Throws if the object is too large to save. */
export function deletionOf(
  { engine, handler, owner }: WriterInputs,
  { ref, type, reason, event }: CheckedWrite,
  object: KubeObject,
): Deletion {
  return {
    ...packManifest(object),
    handler: handler.definition.name,
    owner: refOf(owner),
    object: ref,
    type,
    uid: object.metadata.uid,
    at: engine.clock.now(),
    reason: clip(reason),
    event: event && { ...event, message: clip(event.message) },
    confirmed: false,
  };
}

export async function confirmDeletion(inputs: WriterInputs, deletion: Deletion): Promise<void> {
  if (deletion.event !== undefined) await recordEvent(inputs, deletion.event, deletion.uid);
  await saveDeletion(inputs.engine, { ...deletion, confirmed: true });
}

/** The handler may have been granted either way of reading an object that it writes. */
export async function readMetadata(
  { calls, handler }: WriterInputs,
  type: ResourceType,
  ref: ObjectRef,
): Promise<KubeObject | undefined> {
  if (Access.of(handler).allows("get", type, ref)) return calls.get(type, ref, { metadataOnly: true });
  const fieldSelector = `metadata.name=${ref.name.replace(/[\\,=]/g, "\\$&")}`;
  return (await calls.list(type, { namespace: ref.namespace, fieldSelector, metadataOnly: true })).items[0];
}

async function isDeleted(inputs: WriterInputs, { type, object, uid }: Deletion): Promise<boolean> {
  try {
    const live = await inAnyVersion(type, (served) => readMetadata(inputs, served, object));
    return live?.metadata.uid !== uid || live.metadata.deletionTimestamp !== undefined;
  } catch (error) {
    const { is, refused } = classifyError(error);
    if (refused || is === "kind-not-served" || is === "version-not-served") return false;
    throw error;
  }
}

/** After a crash, a failure or a pause: confirms the deletions that did happen, and records their Events. */
export async function finishDeletions(inputs: WriterInputs): Promise<void> {
  const madeFor = { handler: inputs.handler.definition.name, object: refOf(inputs.owner) };
  for await (const deletion of listDeletions(inputs.engine.store, madeFor)) {
    if (!deletion.confirmed && (await isDeleted(inputs, deletion))) await confirmDeletion(inputs, deletion);
  }
}
