import * as z from "zod";
import { objectRefSchema } from "../../../events/request.ts";
import { type Outcome, traitsOf } from "../outcomes.ts";
import { storedObject, storedWord } from "./schemas.ts";

// Format 1 takes an unknown outcome or type for damage. So a newer one is stored as the nearest that it
// knows, with the exact word beside it, and a rollback leaves every checkpoint readable.

type LineType = "delete" | "patch" | "apply" | "effect" | "keep" | "wait" | "info" | "warning";

/** One action or note of a decision. It never holds an object's content. */
const lineSchema = storedObject({
  type: storedWord<LineType>(),
  exactType: storedWord<LineType>().optional(),
  object: objectRefSchema,
  reason: z.string(),
  /** On an action: it has been made. */
  done: z.boolean().optional(),
  /** On an action: it is announced for this time. */
  at: z.number().optional(),
  /** On a warning: `status` shows it. */
  inStatus: z.boolean().optional(),
}).transform(({ exactType, ...line }) => ({ ...line, type: exactType ?? line.type }));

/** What one reconcile decided and did. */
export const summarySchema = storedObject({
  at: z.number(),
  durationMs: z.number(),
  shard: z.string(),
  causes: z.array(z.string()),
  outcome: storedWord<Outcome>(),
  exactOutcome: storedWord<Outcome>().optional(),
  entries: z.array(lineSchema),
  /** Why it failed or was blocked: for people, and for programs. Older records have no code. */
  message: z.string().optional(),
  code: z.string().optional(),
  gauges: z.record(z.string(), z.number()).optional(),
  /** The handler said that it only kept a figure current. */
  routine: z.boolean().optional(),
  /** The handler read a figure that came with the request. */
  usedEvidence: z.boolean().optional(),
}).transform(({ exactOutcome, ...summary }) => ({ ...summary, outcome: exactOutcome ?? summary.outcome }));

export type SummaryLine = z.output<typeof lineSchema>;
export type Summary = z.output<typeof summarySchema>;

const FORMAT_1_TYPES: readonly string[] = ["delete", "patch", "apply", "keep", "wait", "info", "warning"];

export function storedSummary(summary: Summary): object {
  const { storedAs } = traitsOf(summary.outcome);
  return {
    ...summary,
    ...(storedAs && { outcome: storedAs, exactOutcome: summary.outcome }),
    entries: summary.entries.map((line) =>
      FORMAT_1_TYPES.includes(line.type) ? line : { ...line, type: "info", exactType: line.type },
    ),
  };
}
