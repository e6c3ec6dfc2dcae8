import { type AdmissionContext, type Reserved, resourceName } from "../../../../api/index.ts";
import { printUsage, type Usage } from "../../usage/usage.ts";
import { type Charge, countFor, digestOf, QUOTA_RECORD, type QuotaCount, shortId } from "./record.ts";
import { type Demand, heldBeside, type Request, whyExceeded, whyUnknown } from "./request.ts";

function chargeFor({ amounts }: Demand, { resource, object: { metadata }, oldObject }: Request): Charge {
  const { namespace = "", name, uid } = metadata;
  const from = oldObject?.metadata.resourceVersion;
  return {
    namespace,
    resource: resourceName(resource),
    object: shortId(uid),
    from,
    target: digestOf(`${resourceName(resource)} ${namespace} ${name} ${from ?? ""}`),
    amounts: printUsage(amounts),
  };
}

export interface Refusal {
  /** In upstream's words. */
  readonly reason: string;
  /** What those words leave out. */
  readonly warning?: string;
}

function refusalAsUnknown(demand: Demand, { count }: Reserved<QuotaCount, Charge>): Refusal | undefined {
  const counted = countFor(demand.quota, count);
  const reason = whyUnknown(demand, counted?.total);
  if (reason === undefined) return undefined;
  const cause =
    counted === undefined
      ? "has not been counted. If that lasts, no shard matches its labels, or no worker takes it"
      : "has a name that is not counted in every member. If that lasts, it cannot be listed, or no shard matches the quota";
  return { reason, warning: `quota ${demand.quota.metadata.name} ${cause}: run \`shardloop doctor\`` };
}

/** The quota's status lacks what is reserved, so without this it would seem to contradict the refusal. */
function describeHeld({ quota, amounts }: Demand, held: Usage): string | undefined {
  const shares = Object.entries(printUsage(held)).filter(([name]) => amounts.has(name));
  if (shares.length === 0) return undefined;
  return (
    `quota ${quota.metadata.name}: "used" includes ${shares.map((share) => share.join("=")).join(",")} reserved for admitted requests that are not counted yet. ` +
    "One that then failed, as with AlreadyExists, usually frees its room within a minute"
  );
}

function whyRefused(
  demand: Demand,
  { target }: Charge,
  reserved: Reserved<QuotaCount, Charge>,
): Refusal | undefined {
  const unknown = refusalAsUnknown(demand, reserved);
  if (unknown !== undefined) return unknown;
  const { total = {} } = countFor(demand.quota, reserved.count) ?? {};
  const held = heldBeside(target, reserved.reservations);
  const reason = whyExceeded(demand, total, held);
  return reason === undefined ? undefined : { reason, warning: describeHeld(demand, held) };
}

/** Reserves in every quota, or gives the reason for reserving in none. */
export async function reserveAll(
  demands: readonly Demand[],
  request: Request,
  { reservations }: Pick<AdmissionContext, "reservations">,
): Promise<Refusal | undefined> {
  const steps = demands.map((demand) => ({
    demand,
    charge: chargeFor(demand, request),
    record: reservations(QUOTA_RECORD, demand.quota.metadata.name),
  }));
  // Otherwise a request that the last quota refuses would keep others out of the first for a moment.
  if (steps.length > 1) {
    const read = await Promise.all(
      steps.map(async (step) => ({ ...step, reserved: await step.record.read() })),
    );
    const refusal = [
      ...read.map(({ demand, reserved }) => refusalAsUnknown(demand, reserved)),
      ...read.map(({ demand, charge, reserved }) => whyRefused(demand, charge, reserved)),
    ].find(Boolean);
    if (refusal !== undefined) return refusal;
  }

  const made: { cancel(): Promise<void> }[] = [];
  for (const { demand, charge, record } of steps) {
    // After an error the request may yet be admitted, so what it has reserved is left for a count to end.
    let last: Refusal | undefined;
    const result = await record.reserve(charge, (reserved) => {
      last = whyRefused(demand, charge, reserved);
      return last?.reason;
    });
    if (result.refusal === undefined) made.push(result);
    else {
      await Promise.allSettled(made.map((reservation) => reservation.cancel()));
      return { reason: result.refusal, warning: last?.warning };
    }
  }
  return undefined;
}
