import { type AdmissionContext, type Reserved, resourceName } from "../../../../api/index.ts";
import { printUsage } from "../../usage/usage.ts";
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

function whyRefused(
  demand: Demand,
  { target }: Charge,
  reserved: Reserved<QuotaCount, Charge>,
): string | undefined {
  const { total = {} } = countFor(demand.quota, reserved.count) ?? {};
  return whyUnknown(demand, total) ?? whyExceeded(demand, total, heldBeside(target, reserved.reservations));
}

/** Reserves in every quota, or gives the reason for reserving in none. */
export async function reserveAll(
  demands: readonly Demand[],
  request: Request,
  { reservations }: Pick<AdmissionContext, "reservations">,
): Promise<string | undefined> {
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
      ...read.map(({ demand, reserved }) =>
        whyUnknown(demand, countFor(demand.quota, reserved.count)?.total),
      ),
      ...read.map(({ demand, charge, reserved }) => whyRefused(demand, charge, reserved)),
    ].find(Boolean);
    if (refusal !== undefined) return refusal;
  }

  const made: { cancel(): Promise<void> }[] = [];
  for (const { demand, charge, record } of steps) {
    // After an error the request may yet be admitted, so what it has reserved is left for a count to end.
    const result = await record.reserve(charge, (reserved) => whyRefused(demand, charge, reserved));
    if (result.refusal === undefined) made.push(result);
    else {
      await Promise.allSettled(made.map((reservation) => reservation.cancel()));
      return result.refusal;
    }
  }
  return undefined;
}
