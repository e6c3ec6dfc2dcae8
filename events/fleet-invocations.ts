// A fleet's functions take the same events, and those that are sent by hand may name a cluster.
import * as z from "zod";
import { reconcileEventSchema, resyncEventSchema } from "./invocations.ts";

const cluster = z.string().min(1).optional();
const [batch, doctor] = reconcileEventSchema.options;
const [scheduled, resyncNow] = resyncEventSchema.options;

/** Without a cluster it checks only what the fleet shares. */
const fleetDoctor = doctor.extend({ cluster });
const fleetScheduled = scheduled.extend({
  cluster: z.never({ error: 'Add "action": "resync" to name a cluster' }).optional(),
});

export const fleetReconcileEventSchema = z.discriminatedUnion("action", [batch, fleetDoctor]);
export const fleetResyncEventSchema = z.discriminatedUnion("action", [
  fleetScheduled,
  resyncNow.extend({ cluster }),
  fleetDoctor,
]);
export const fleetForwardEventSchema = z.discriminatedUnion("action", [fleetScheduled, fleetDoctor]);
