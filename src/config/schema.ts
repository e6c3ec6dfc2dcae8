import * as z from "zod";
import { duration } from "../api/duration.ts";
import { formatDuration } from "../base/duration.ts";
import { messageOf } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { parseSelector } from "../kube/selector.ts";
import { admissionSchema } from "./admission.ts";
import { awsSchema } from "./aws.ts";
import { dnsLabel, modeSchema } from "./fields.ts";
import { clustersSchema, discoverySchema } from "./fleet.ts";
import { forwarderSchema } from "./forwarder.ts";
import { MAX_CONCURRENCY, MAX_HANDLERS, MAX_NAMESPACES, MAX_SHARDS } from "./limits.ts";
import { runSchema } from "./run.ts";

/** A group of optional keys. With no value it is empty, which a single setting never is. */
function section<Schema extends z.ZodType<object, object>>(schema: Schema) {
  return schema
    .nullable()
    .transform((value): z.output<Schema> => value ?? schema.parse({}))
    .prefault(null as z.input<z.ZodNullable<Schema>>);
}

function durationBetween(leastMs: number, mostMs: number): typeof duration {
  return duration.refine(
    (ms) => ms >= leastMs && ms <= mostMs,
    `This is out of range. Write a duration from ${formatDuration(leastMs)} to ${formatDuration(mostMs)}`,
  );
}

const selector = z.string().superRefine((text, context) => {
  try {
    if (parseSelector(text).length > 0) return;
    context.addIssue("The selector is empty. Write one, or remove the key to match every object");
  } catch (error) {
    context.addIssue(messageOf(error));
  }
});

const shard = z.strictObject({
  name: dnsLabel("shard").describe("Names the shard in logs, metrics and AWS resources."),
  selector: selector
    .optional()
    .describe("A label selector, as kubectl takes it. Without one, the shard matches every object."),
  concurrency: z
    .int()
    .min(1)
    .max(MAX_CONCURRENCY)
    .optional()
    .describe("Reconciles at once in one process (default 32); function instances on AWS (default 10)."),
});

/** Runs on shards that failed their own checks too, so that one report has every mistake. */
function checkShardOrder(shards: readonly unknown[], context: z.RefinementCtx): void {
  const names = new Set<unknown>();
  const selectors = new Map<unknown, unknown>();
  for (const [index, entry] of shards.slice(0, MAX_SHARDS).entries()) {
    if (!isRecord(entry) || typeof entry.name !== "string") continue;
    const report = (message: string, ...keys: string[]): void =>
      context.addIssue({ code: "custom", path: [index, ...keys], message });
    const earlier = selectors.get(undefined) ?? selectors.get(entry.selector);
    if (names.has(entry.name)) report(`Two shards are named "${entry.name}". Rename one`, "name");
    if (earlier === undefined) selectors.set(entry.selector, entry.name);
    else {
      report(
        `This shard would get nothing: the first match wins, and "${earlier}" above takes all its objects. ` +
          "Give each shard its own selector, and put the one without a selector last",
      );
    }
    names.add(entry.name);
  }
}

const shards = z
  .array(shard)
  .min(1, "The list is empty. Add a shard, or remove the key for one shard that matches every object")
  .max(MAX_SHARDS)
  .check(z.superRefine(checkShardOrder, { when: ({ value }) => Array.isArray(value) }));

const namespaceList = z.array(dnsLabel("namespace")).max(MAX_NAMESPACES);

const namespaces = z
  .strictObject({
    include: namespaceList
      .min(1, "The list is empty. Name a namespace, or remove the key to work in every namespace")
      .optional()
      .describe("Work only in these namespaces. Default: all."),
    exclude: namespaceList.optional().describe("Never work in these namespaces."),
  })
  .refine(({ include, exclude }) => include === undefined || exclude === undefined, {
    path: ["exclude"],
    error: "include already leaves out every other namespace. Keep include or exclude, not both",
  });

const handlerLimits = z.strictObject({
  deletesPerHour: z
    .int()
    .min(0)
    .optional()
    .describe("A deletion budget of its own, in place of the shared one."),
  concurrency: z
    .int()
    .min(1)
    .max(MAX_CONCURRENCY)
    .optional()
    .describe("How many of its reconciles run at once in one process."),
  clusterSelector: selector.optional().describe("In a fleet: it runs only on clusters whose labels match."),
});

const limits = z.strictObject({
  deletesPerHour: z
    .int()
    .min(0)
    .default(50)
    .describe("Deletions allowed in an hour, for all handlers and shards together. 0 holds them all."),
  fleetDeletesPerHour: z
    .int()
    .min(0)
    .optional()
    .describe(
      "Deletions allowed in an hour in all of a fleet's clusters together. Default: five times deletesPerHour.",
    ),
  requestsPerSecond: z
    .number()
    .min(1)
    .default(500)
    .describe("The cap on the calls that one shard's worker makes to the API server."),
  reconcileTimeout: durationBetween(1000, 600_000).prefault("30s").describe("The deadline of one reconcile."),
  watchTimeout: durationBetween(1000, 3_600_000)
    .prefault("45s")
    .describe("How long one watch connection lasts, and so how soon a silent one is noticed."),
  handlers: z
    .record(z.string(), section(handlerLimits))
    .nullish()
    .describe("Limits for single handlers, by name."),
});

const resync = z.strictObject({
  period: durationBetween(1000, 30 * 86_400_000)
    .prefault("5m")
    .describe("Every object is reconciled again after this time, multiplied by a random 1 to 2."),
});

/** The rest of the section is checked by the handler's own schema. */
const handlerSection = z.looseObject({
  mode: modeSchema
    .optional()
    .describe("observe stops this handler's writes. apply never lifts a top-level observe."),
});

const NO_HANDLER = "No handler is listed. Add one under handlers, such as hpa-cleanup: {}";

const handlers = z
  .record(z.string(), section(handlerSection), {
    error: ({ input }) => (input == null ? NO_HANDLER : undefined),
  })
  .refine((listed) => Object.keys(listed).length > 0, NO_HANDLER)
  .refine((listed) => Object.keys(listed).length <= MAX_HANDLERS, `List at most ${MAX_HANDLERS} handlers`);

/** The config, once its `x-*` keys are gone. Durations come out as milliseconds. */
export const configSchema = z.strictObject({
  cluster: section(
    z.strictObject({
      name: dnsLabel("cluster")
        .default("default")
        .describe("Names this cluster's records and AWS resources. In a fleet it names the installation."),
      context: z
        .string()
        .min(1)
        .optional()
        .describe("Its context in the kubeconfig. --context overrides it."),
    }),
  ).describe("The cluster that this config is for."),
  clusters: clustersSchema.optional().describe("A fleet: the same handlers run on each of these clusters."),
  discovery: discoverySchema
    .optional()
    .describe(
      "Finds more clusters for the fleet. They are observed until an entry in clusters gives them a mode.",
    ),
  mode: modeSchema
    .default("apply")
    .describe("observe reports what would change, and writes nothing to the cluster."),
  namespaces: section(namespaces).describe("Bounds what is touched."),
  limits: section(limits).describe("Bounds the harm and the load."),
  shards: shards
    .prefault([{ name: "default" }])
    .describe("An object goes to the first shard whose selector matches its labels."),
  resync: section(resync).describe("The periodic pass that repairs whatever no event announced."),
  handlers: handlers.describe(
    "The handlers to run, each with its options: a built-in one by name, or your own by its path from this file.",
  ),
  admission: section(admissionSchema).describe(admissionSchema.description ?? ""),
  run: section(runSchema).describe(runSchema.description ?? ""),
  aws: section(awsSchema).describe(awsSchema.description ?? ""),
  forwarder: section(forwarderSchema).describe(forwarderSchema.description ?? ""),
});

export type Config = z.output<typeof configSchema>;

/** The section that has this key. */
export function sectionOf(key: string): string | undefined {
  return Object.entries({ namespaces, limits, resync }).find(
    ([, { shape }]) => key !== "handlers" && Object.hasOwn(shape, key),
  )?.[0];
}
