// What each quota keeps in the store. Reviews add reservations to it, and reconciles turn them into counts.
import { hash } from "node:crypto";
import { type ReservationShapes, z } from "../../../../api/index.ts";
import { scopesKey } from "../../usage/charge-log.ts";
import { resourceListSchema } from "../../usage/usage.ts";
import type { ClusterResourceQuota } from "../kind.ts";

const memberSchema = z.object({
  used: resourceListSchema,
  /** By resource: a watch that has not reached this version may lack an object that is counted here. */
  versions: z.record(z.string(), z.string()),
});

const countSchema = z.object({
  /** A count under other scopes, or for an earlier quota of this name, says nothing. */
  basis: z.string(),
  /** The names that the quota had. */
  names: z.array(z.string()),
  /** Whether a count of all members has finished since those changed. */
  isSwept: z.boolean(),
  /** Has only the names that were counted in every member. */
  total: resourceListSchema,
  /** A member that uses nothing is left out. */
  members: z.array(z.tuple([z.string(), memberSchema])),
});

const chargeSchema = z.object({
  namespace: z.string(),
  resource: z.string(),
  /** The `shortId` of the object's uid. */
  object: z.string(),
  /** For an update: the version that it replaces. */
  from: z.string().optional(),
  /** Equal for requests of which only one can be stored at a time, such as two creates of one name. */
  target: z.string(),
  amounts: resourceListSchema,
});

export type MemberCount = z.infer<typeof memberSchema>;
export type QuotaCount = z.infer<typeof countSchema>;
export type Charge = z.infer<typeof chargeSchema>;

export const QUOTA_RECORD: ReservationShapes<QuotaCount, Charge> = {
  count: countSchema,
  value: chargeSchema,
};

// Both the record and the evidence are short of room, so each of these has 48 bits.

export function digestOf(text: string): string {
  return hash("sha1", text, "base64url").slice(0, 8);
}

/** The end of a uid is random, and a figure takes hundreds of them at each change. */
export function shortId(uid: string): string {
  return uid.slice(-12);
}

export function basisOf({ metadata, spec }: ClusterResourceQuota): string {
  return digestOf(`${metadata.uid} ${scopesKey(spec.quota)}`);
}

export function countFor(quota: ClusterResourceQuota, count: QuotaCount | undefined): QuotaCount | undefined {
  return count?.basis === basisOf(quota) ? count : undefined;
}
