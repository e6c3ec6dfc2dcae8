import type { ObjectRef } from "../../events/request.ts";
import { messageOf } from "../base/errors.ts";
import {
  type ActiveHook,
  type FailurePolicy,
  type HookType,
  isKnownByPlural,
  type Mode,
  mayAdmitIn,
  type Pause,
  pauseOf,
  type ReviewTotals,
  readLease,
  readPauses,
  readReviews,
  scopingNamespace,
  webhookEntries,
} from "../engine/index.ts";
import { settingsInEffect } from "./in-effect.ts";
import type { Operator } from "./operator.ts";

/** One admission hook, and what it has answered in the last day. */
export interface HookStatus extends Partial<ReviewTotals> {
  readonly handler: string;
  readonly name: string;
  readonly type: HookType;
  readonly mode: Mode;
  readonly failurePolicy: FailurePolicy;
  readonly paused?: Pause;
  /** Why its record cannot be read. */
  readonly error?: string;
}

/** The same for one object: only the reviews that were about it. */
export interface HookAccount extends Omit<HookStatus, "outcomes" | "latencyMs"> {
  /** Its namespace is one that no hook sees. */
  readonly exempt: boolean;
}

type Reader = Pick<Operator, "settings" | "store" | "clock">;

export async function readHooks(
  { settings: configured, store, clock }: Reader,
  isWanted: (hook: ActiveHook) => boolean = () => true,
): Promise<HookStatus[] | undefined> {
  if (!configured.admission?.hooks.some(isWanted)) return undefined;
  const [lease, pauses] = await Promise.all([readLease(store), readPauses(store)]);
  const entries = webhookEntries(settingsInEffect(configured, lease)).filter(({ hook }) => isWanted(hook));
  return Promise.all(
    entries.map(async ({ hook: { handler, name, type, mode, path }, webhook: { failurePolicy } }) => ({
      handler,
      name,
      type,
      mode,
      failurePolicy,
      paused: pauseOf(pauses, handler),
      ...(await readReviews(store, path, clock.now()).catch((error) => ({ error: messageOf(error) }))),
    })),
  );
}

/** What the hooks on the object's kind have said of it, or of others with the same `generateName`. */
export async function readHookAccounts(reader: Reader, asked: ObjectRef): Promise<HookAccount[] | undefined> {
  const isOfKind = ({ group, kind }: Pick<ObjectRef, "group" | "kind">): boolean =>
    group === asked.group && kind === asked.kind;
  const mayBeOfKind = (kind: ActiveHook["kinds"][number]): boolean =>
    isOfKind(kind) || (isKnownByPlural(kind) && kind.group === asked.group);
  const hooks = await readHooks(reader, ({ kinds }) => kinds.some(mayBeOfKind));
  const isOnKind = ({ name, recent }: HookStatus): boolean =>
    recent?.some(({ object }) => isOfKind(object)) ||
    !!reader.settings.admission?.hooks.some((hook) => hook.name === name && hook.kinds.some(isOfKind));
  const onKind = hooks?.filter(isOnKind) ?? [];
  if (onKind.length === 0) return undefined;
  return onKind.map(({ outcomes: _outcomes, latencyMs: _latencyMs, recent, ...hook }) => ({
    ...hook,
    exempt: !mayAdmitIn(reader.settings, scopingNamespace(asked)),
    recent: recent?.filter(
      ({ object, generateName }) =>
        isOfKind(object) &&
        object.namespace === asked.namespace &&
        (object.name === asked.name || (generateName !== undefined && asked.name.startsWith(generateName))),
    ),
  }));
}
