import type * as z from "zod";
import type { Figure } from "../../../events/evidence.ts";
import { boundedParts } from "../../../events/request.ts";
import { type Context, type Result, TerminalError } from "../../api/handler.ts";
import type { Kind } from "../../api/kind.ts";
import { type Json, parseJson, stringifyJson } from "../../base/json.ts";
import { LargeIntegers } from "../../base/large-integers.ts";
import { mayAdmitIn } from "../admission/exemptions.ts";
import { notingIntegers } from "../calls.ts";
import type { LogFields } from "../logger.ts";
import { requirePreflight } from "../preflight.ts";
import { isInNamespaces } from "../routing.ts";
import type { CheckedAction } from "./actions.ts";
import { callHandler, type Purpose } from "./lifecycle.ts";
import { createReader, type EarlierLists, type ReaderInputs } from "./reader.ts";
import { type CheckedNote, checkSequence, type Sequence } from "./sequence.ts";

const MAX_STATE_BYTES = 64 * 1024;
const MAX_SLOT_NOTE_BYTES = 2048;
const MAX_GAUGES = 100;

const NO_EVIDENCE_DECLARED =
  'the handler calls evidence(), but declares none, so none is ever sent; add the key "evidence" to its definition';
const FIGURE_DOES_NOT_FIT =
  "a figure of the handler's evidence does not fit its schema, so it counts as absent; unless a deploy is under way, make figure() and the schema agree";

const GAUGE_NAME = /^[a-z][a-z0-9_]{0,99}$/;

/** A handler's result, checked. `plan` prints it, and a worker carries it out. */
export interface Decision extends Sequence {
  readonly state: unknown;
  readonly requeue?: { readonly at: number; readonly afterMs: number; readonly parts?: string[] };
  readonly failure?: string;
  readonly gauges: Readonly<Record<string, number>>;
  readonly slot?: { readonly note?: Json };
  readonly keepsFinalizer?: boolean;
  readonly routine?: true;
  readonly usedEvidence?: true;
}

export interface Question
  extends Omit<
      Context,
      "cluster" | "clusterName" | "clusterLabels" | "options" | "mayWriteIn" | "mayAdmitIn" | "evidence"
    >,
    ReaderInputs {
  readonly kind: Kind;
  readonly purpose: Purpose;
  readonly figures?: readonly Figure[];
  readonly children?: Readonly<Record<string, string>>;
  /** Told of a mistake in the handler that does not fail the reconcile. */
  readonly onMistake?: (message: string, fields?: LogFields) => void;
  /** Gets a decision that deletes on the ground of an earlier shared list. If it throws, the handler is not asked again. */
  readonly beforeConfirming?: (unconfirmed: Decision) => Promise<void>;
}

/** The value as the store will give it back. */
function storable(
  value: unknown,
  what: string,
  maxBytes: number,
  integers?: LargeIntegers,
): Json | undefined {
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
  } catch (cause) {
    throw new TerminalError(
      `The handler's ${what} is not JSON, so nothing was written. Leave out BigInts and cycles.`,
      { cause },
    );
  }
  if (text === undefined) return undefined;
  if (Buffer.byteLength(text) <= maxBytes)
    return (integers ? parseJson(stringifyJson(integers.restore(value))) : JSON.parse(text)) as Json;
  throw new TerminalError(
    `The handler's ${what} is larger than ${maxBytes / 1024} KiB, so nothing was written. Keep less in it.`,
  );
}

function checkedGauges(result: Result): Decision["gauges"] {
  const gauges = { ...result.gauges };
  const entries = Object.entries(gauges);
  const bad = entries.find(([name, value]) => !GAUGE_NAME.test(name) || !Number.isFinite(value));
  if (bad === undefined && entries.length <= MAX_GAUGES) return gauges;
  throw new TerminalError(
    `The handler's gauges are not valid${bad ? ` at ${JSON.stringify(bad[0])}` : ""}. ` +
      `Give at most ${MAX_GAUGES}, each with a snake_case name and a finite number.`,
  );
}

function requeueOf(
  { requeueAfter, requeueParts }: Result,
  notes: readonly CheckedNote[],
  now: number,
): Decision["requeue"] {
  const announced = notes.flatMap((note) => (note.type === "later" ? [note.at] : (note.recheckAt ?? [])));
  const times = requeueAfter === undefined ? announced : [...announced, now + requeueAfter];
  if (times.length === 0) return undefined;
  if (!times.every(Number.isFinite)) {
    throw new TerminalError(
      "The handler's requeueAfter, or the time of a later(), is not a finite number of milliseconds.",
    );
  }
  const at = Math.max(Math.ceil(Math.min(...times)), now);
  return { at, afterMs: at - now, parts: boundedParts(requeueParts) };
}

function deletes(action: CheckedAction): boolean {
  return action.verb === "delete" || (action.verb === "effect" && action.deletes === true);
}

/** Asks the handler, and checks its answer. It reads the cluster and writes nothing. */
export async function decide(question: Question): Promise<Decision> {
  const { handler, purpose, object } = question;
  // What the handler has added can still be taken back.
  if (handler.definition.preflight && purpose === "reconcile" && !object.metadata.deletionTimestamp)
    await requirePreflight(question);
  let usedEarlierList = false;
  const onUse = (): void => {
    usedEarlierList = true;
  };
  const decision = await ask(question, { allowed: true, onUse });
  if (!usedEarlierList || question.dryRun || !decision.actions.some(deletes)) return decision;
  await question.beforeConfirming?.(decision);
  return ask(question, { allowed: false });
}

async function ask(question: Question, earlierLists: EarlierLists): Promise<Decision> {
  const {
    calls,
    settings,
    handler,
    kind,
    object,
    purpose,
    children,
    figures,
    onMistake,
    beforeConfirming: _beforeConfirming,
    shared: _shared,
    requestedAt: _requestedAt,
    ...given
  } = question;
  const { definition, options } = handler;
  const state =
    definition.state && given.state !== undefined
      ? definition.state.safeParse(given.state).data
      : given.state;
  const remembered = new LargeIntegers();
  remembered.learn(given.state);
  const integers = new LargeIntegers(remembered);
  integers.learn(object);
  let usedEvidence = false;
  const context = {
    ...given,
    clusterName: settings.clusterName,
    clusterLabels: { ...settings.clusterLabels },
    options,
    state: structuredClone(state),
    cluster: createReader({ ...question, calls: notingIntegers(calls, integers) }, earlierLists),
    evidence<Value>({ schema }: { readonly schema: z.ZodType<Value> }, part?: string): Value | undefined {
      const figure = figures?.find((one) => one.part === part && one.uid === object.metadata.uid);
      if (definition.evidence === undefined) onMistake?.(NO_EVIDENCE_DECLARED);
      if (figure === undefined) return undefined;
      const { data: value, error } = schema.safeParse(figure.value);
      const [issue] = error?.issues ?? [];
      if (issue) onMistake?.(FIGURE_DOES_NOT_FIT, { path: issue.path.join("."), error: issue.message });
      usedEvidence ||= value !== undefined;
      return value;
    },
    mayAdmitIn: (namespace: string) => mayAdmitIn(settings, namespace),
    mayWriteIn: (namespace: string) =>
      isInNamespaces(settings.namespaces, { group: "", kind: "Namespace", name: namespace }),
  };
  const result = await callHandler(definition, kind.check(object), context, purpose);
  if (result.slot !== undefined && definition.slots === undefined) {
    throw new TerminalError(
      "The handler asked for a slot but has none. Add to its definition: slots: () => 1",
    );
  }

  const { cluster, now } = context;
  const sequence = await checkSequence(result, {
    calls,
    settings,
    handler,
    owner: object,
    children,
    integers,
    cluster,
    now,
  });
  // Resync can repair a write, but not a deletion.
  if (usedEvidence && sequence.actions.some(deletes))
    return ask({ ...question, figures: undefined }, earlierLists);
  return {
    ...sequence,
    state: storable(result.state, "state", MAX_STATE_BYTES, integers),
    requeue: requeueOf(result, sequence.notes, now),
    failure: result.failure,
    gauges: checkedGauges(result),
    slot: result.slot && { note: storable(result.slot.note, "slot note", MAX_SLOT_NOTE_BYTES) },
    keepsFinalizer: result.keepsFinalizer,
    ...(result.routine === true && { routine: true }),
    ...(usedEvidence ? { usedEvidence } : {}),
  };
}
