import { compilePattern } from "../../../events/pattern.ts";
import type { OutsideEvent } from "../../api/outside-events.ts";
import { messageOf } from "../../base/errors.ts";
import {
  handlerNamed,
  outsideEventRules,
  oweOutsideEvents,
  type Settings,
  type Triggered,
  trigger,
  unmatchedEvent,
} from "../../engine/index.ts";
import { requireHandler } from "../names.ts";
import type { Operator } from "../operator.ts";
import { type Requested, requestAll } from "../requests.ts";
import { type ClusterError, type EachOptions, inEachCluster, troubleFirst } from "./each.ts";
import { type FleetMember, listed, operatorFor } from "./members.ts";

/** Either `handlers` or `error`. */
export interface ClusterRequested extends Partial<ClusterError> {
  readonly name: string;
  readonly handlers?: readonly Requested[];
}

export interface ClusterTriggered extends Triggered, Partial<ClusterError> {
  readonly name: string;
  /** It missed the event, so the engine will request all of these handlers' objects there. */
  readonly owed?: true;
}

function errorsFirst<T extends Partial<ClusterError>>(clusters: readonly T[]): T[] {
  return troubleFirst(clusters, ({ error }) => Number(error === undefined));
}

/** `reconcile --all`, in every cluster that has the handler. */
export async function requestAllInFleet(
  whole: Operator,
  members: readonly FleetMember[],
  { handler, ...options }: EachOptions & { readonly handler?: string } = {},
): Promise<ClusterRequested[]> {
  if (handler !== undefined) requireHandler(whole.settings, handler);
  const concerned = listed(members).filter(
    ({ settings }) => handler === undefined || handlerNamed(settings, handler),
  );
  const outcomes = await inEachCluster(concerned, options, (member, cluster) =>
    requestAll(operatorFor(whole, member), cluster, handler),
  );
  return errorsFirst(
    outcomes.map(({ member: { name }, value: handlers, error, code }) => ({ name, handlers, error, code })),
  );
}

function handlersFor({ handlers }: Settings, event: OutsideEvent): string[] {
  return handlers
    .filter((handler) => outsideEventRules(handler).some(({ pattern }) => compilePattern(pattern)(event)))
    .map(({ definition }) => definition.name);
}

/** Delivers an event to every cluster with a handler for it. Events are never stored, so one that fails is owed it. */
export async function triggerInFleet(
  whole: Operator,
  members: readonly FleetMember[],
  event: OutsideEvent,
  { dryRun, ...options }: EachOptions & { readonly dryRun?: boolean } = {},
): Promise<ClusterTriggered[]> {
  if (handlersFor(whole.settings, event).length === 0) throw unmatchedEvent(whole.settings);
  const concerned = listed(members).filter(({ settings }) => handlersFor(settings, event).length > 0);
  const outcomes = await inEachCluster(concerned, options, (member, cluster) =>
    trigger({ ...operatorFor(whole, member), cluster }, event, { dryRun }),
  );
  const clusters: ClusterTriggered[] = [];
  for (const { member, value, error, code } of outcomes) {
    const handlers = handlersFor(member.settings, event);
    const result = { name: member.name, handlers, requested: [], ...value, error, code };
    if (value !== undefined || dryRun) clusters.push(result);
    else {
      clusters.push(
        await oweOutsideEvents(operatorFor(whole, member), handlers).then(
          () => ({ ...result, owed: true as const }),
          (failure: unknown) => ({
            ...result,
            error: `${error} Nor could that be recorded: ${messageOf(failure)}`,
          }),
        ),
      );
    }
  }
  return errorsFirst(clusters);
}
