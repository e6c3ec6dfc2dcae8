import { describeObject, type ObjectRef, objectId } from "../../../events/request.ts";
import type { Action, EventSpec } from "../../api/actions.ts";
import { TerminalError } from "../../api/handler.ts";
import type { Note } from "../../api/notes.ts";
import { isPausedObject, PAUSE_ANNOTATION } from "../../api/pause.ts";
import type { ClusterReader } from "../../api/reader.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { Block } from "../errors.ts";
import { refOf } from "../routing.ts";
import { Access } from "./access.ts";
import { ActionChecker, type CheckedAction, type CheckerInputs } from "./actions.ts";
import type { Answer } from "./lifecycle.ts";
import { deletionsFor } from "./prune.ts";

// The handler may not watch the object that blocks it.
const PAUSED_RECHECK_MS = 60_000;
const TERMINATING_RECHECK_MS = 10_000;

export type CheckedNote = { readonly ref: ObjectRef; readonly reason: string; readonly event?: EventSpec } & (
  | {
      readonly type: "keep" | "wait" | "info" | "warning";
      readonly recheckAt?: number;
      readonly inStatus?: boolean;
    }
  | { readonly type: "later"; readonly action: CheckedAction; readonly at: number }
);

/** A result's actions and notes, checked. Those that are already true are left out. */
export interface Sequence {
  /** To be made, in order. */
  readonly actions: readonly CheckedAction[];
  /** The action that cannot be made yet, and all that follow it. */
  readonly blocked?: Block & { readonly actions: readonly CheckedAction[] };
  readonly notes: readonly CheckedNote[];
  /** The objects that are applied or created, by `objectId`. */
  readonly childIds: ReadonlySet<string>;
}

type Inputs = CheckerInputs & { readonly cluster: ClusterReader; readonly now: number };

/** The reconciled object's own pause is not counted here: it stops the whole decision, which is still shown. */
function isPausedOther({ object }: CheckedAction, owner: KubeObject): boolean {
  return object !== undefined && object.metadata.uid !== owner.metadata.uid && isPausedObject(object);
}

function blockOn(action: CheckedAction, { owner, now }: Inputs): Block | undefined {
  const { verb, ref, object } = action;
  const waits = `The ${verb} of ${describeObject(ref)} is blocked, and so is every action after it:`;
  if (isPausedOther(action, owner)) {
    const message = `${waits} it has the annotation ${PAUSE_ANNOTATION}. Remove that to go on.`;
    return { outcome: "blocked", code: "TARGET_PAUSED", message, retryAt: now + PAUSED_RECHECK_MS };
  }
  if (verb !== "apply" || object?.metadata.deletionTimestamp === undefined) return undefined;
  const message = `${waits} it is being deleted. It is made again once it has gone.`;
  return { outcome: "blocked", code: "TARGET_TERMINATING", message, retryAt: now + TERMINATING_RECHECK_MS };
}

function wantedBy({ actions, notes }: Answer, checker: ActionChecker): Set<string> {
  const announced = notes.flatMap((note) => (note.type === "later" ? [note.action] : []));
  const refs = [
    ...[...actions, ...announced].flatMap((action) =>
      "manifest" in action ? [checker.refOfChild(action)] : [],
    ),
    ...announced.flatMap((action) => ("object" in action ? [refOf(action.object)] : [])),
    ...notes.flatMap((note) => (note.type === "keep" || note.type === "wait" ? [refOf(note.object)] : [])),
  ];
  return new Set(refs.map(objectId));
}

async function checkNote(note: Note, checker: ActionChecker, { owner, now }: Inputs): Promise<CheckedNote[]> {
  const event = note.event ?? undefined;
  if (note.type !== "later") return [{ ...note, ref: refOf(note.object), event }];
  if (note.action.verb === "prune")
    throw new TerminalError("later() cannot announce a prune. Return the prune when it is due.");
  const action = await checker.check(note.action, "later");
  if (action === undefined) return [];
  const { ref, reason } = action;
  if (isPausedOther(action, owner)) {
    const recheckAt = Math.max(note.at, now + PAUSED_RECHECK_MS);
    return [{ type: "keep", ref, reason: `it has the annotation ${PAUSE_ANNOTATION}`, recheckAt }];
  }
  return [{ type: "later", ref, reason, event, action, at: note.at }];
}

/** An action is made, is already true, or is blocked, and a blocked one ends the list. */
export async function checkSequence(answer: Answer, inputs: Inputs): Promise<Sequence> {
  const { owner, cluster, settings, handler } = inputs;
  const checker = new ActionChecker(inputs);
  const given: (CheckedAction | Extract<Action, { verb: "prune" }>)[] = [];
  for (const action of answer.actions) {
    // Now, or the gap would show only on the day that there is something to prune.
    if (action.verb === "prune")
      for (const kind of action.kinds)
        Access.of(handler).requireForSome(["list", "get", "delete"], kind, action.namespace);
    const checked = action.verb === "prune" ? action : await checker.check(action);
    if (checked !== undefined) given.push(checked);
  }

  // What a handler leaves out of a partial, failed or blocked result may well be wanted still.
  const mayPrune =
    !answer.isPartial &&
    answer.failure === undefined &&
    !given.some((one) => one.verb !== "prune" && blockOn(one, inputs));
  const all: CheckedAction[] = [];
  for (const action of given) {
    if (action.verb !== "prune") all.push(action);
    else if (mayPrune) {
      const how = {
        handler: handler.definition.name,
        owner,
        cluster,
        namespaces: settings.namespaces,
        wanted: wantedBy(answer, checker),
      };
      for (const deletion of await deletionsFor(action, how))
        all.push(...[(await checker.check(deletion)) ?? []].flat());
    }
  }

  const notes: CheckedNote[] = [];
  for (const note of answer.notes) notes.push(...(await checkNote(note, checker, inputs)));

  const childIds = new Set(checker.manifests.keys());
  for (const [position, action] of all.entries()) {
    const block = blockOn(action, inputs);
    if (block === undefined) continue;
    return {
      actions: all.slice(0, position),
      blocked: { ...block, actions: all.slice(position) },
      notes,
      childIds,
    };
  }
  return { actions: all, notes, childIds };
}
