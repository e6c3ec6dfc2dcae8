import { describeObject } from "../../../events/request.ts";
import type { Address } from "../engine.ts";
import type { LogFields } from "../logger.ts";
import type { Checkpoint } from "../records/checkpoint.ts";

/** What every line about a reconcile carries, so that a search for the object or a change's id finds it. */
export function logFieldsOf(address: Address, { taken }: Checkpoint): LogFields {
  const changes = taken?.changes;
  return { ...address, object: describeObject(address.object), ...(changes && { changes }) };
}
