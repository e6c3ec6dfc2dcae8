import * as z from "zod";
import { fleetStoreOf, type RecordKey, readRecord, type Store } from "../../../engine/index.ts";

const tenureSchema = z.object({
  holder: z.string(),
  /** In the past once the holder has stopped or died. */
  expiresAt: z.number(),
  endsAt: z.number(),
  /** Its config and code. */
  config: z.string(),
});

/** Which invocation of `forward` watches the fleet. With it, the others need not read each cluster's lease. */
export type Tenure = z.infer<typeof tenureSchema>;

/** In the fleet's store. */
export const TENURE: RecordKey<Tenure> = {
  partition: "control",
  id: "forward-function",
  schema: tenureSchema,
};

export function readTenure(store: Store): Promise<Tenure | undefined> {
  return readRecord(fleetStoreOf(store), TENURE);
}
