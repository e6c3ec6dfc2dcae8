import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { InvokeCommand, LambdaClient } from "@aws-sdk/client-lambda";
import * as z from "zod";
import { formatDuration } from "../../../base/duration.ts";
import { messageOf, ShardloopError } from "../../../base/errors.ts";
import type { Settings, Store } from "../../../engine/index.ts";
import { isAlive, outsideEventRules, readLease } from "../../../engine/index.ts";
import type { Cluster } from "../../../kube/cluster.ts";
import { attempt, type Check, checkSchema } from "../../../ops/doctor/checks.ts";
import { checkCrdsAsCaller } from "../../../ops/doctor/crds.ts";
import { describeWatch } from "../../../telemetry/watch-health.ts";
import { awsCall, clientConfig } from "../calls.ts";
import { readTenure } from "../fleet/tenure.ts";
import { configFingerprint } from "../host/host.ts";
import { eventPattern, stackNames } from "../names.ts";
import { type AwsStack, type AwsTarget, openAws } from "../open.ts";
import { checkAdmissionUrl, checkStackHooks } from "./admission.ts";
import { checkConcurrency } from "./concurrency.ts";
import {
  checkQueues,
  checkRule,
  checkTable,
  checkTrigger,
  type Finding,
  type StackView,
} from "./resources.ts";

const INVOKE_TIMEOUT_MS = 75_000;

const selfCheckSchema = z.object({ config: z.string(), checks: z.array(checkSchema) });

function named(name: string, find: () => Promise<Finding>): Promise<Check[]> {
  return attempt(name, async () => ({ name, ...(await find()) }));
}

async function checkForwarder(store: Store): Promise<Finding> {
  const lease = await readLease(store);
  const now = Date.now();
  if (lease === undefined || !isAlive(lease, now)) {
    return {
      status: "failed",
      detail: lease
        ? `None has held the lease for ${formatDuration(Math.max(now - lease.expiresAt, 0))}`
        : "None has run yet",
      remedy:
        "After a deploy, wait two minutes. Otherwise read the log of the forward function, or of the forwarder's pods.",
    };
  }
  const stalled = lease.report.watches.find(({ state }) => state === "stalled");
  if (stalled === undefined) return { status: "ok", detail: "One holds the lease, and no watch is stalled" };
  const remedy = 'Check the API server and the RBAC. "shardloop status --aws" lists every watch.';
  return { status: "failed", detail: `One holds the lease, but ${describeWatch(stalled, now)}`, remedy };
}

async function checkTenure(store: Store): Promise<Finding> {
  const tenure = await readTenure(store);
  if (tenure !== undefined && tenure.expiresAt > Date.now())
    return { status: "ok", detail: "An invocation is watching the fleet" };
  const remedy = "After a deploy, wait two minutes. Otherwise read the log of the forward function.";
  return { status: "failed", detail: "No invocation is watching the fleet", remedy };
}

/** For one cluster of a fleet. */
interface Narrowed {
  readonly cluster?: string;
  readonly signal?: AbortSignal;
}

async function askFunction(
  lambda: LambdaClient,
  FunctionName: string,
  settings: Settings,
  { cluster, signal }: Narrowed,
): Promise<Check[]> {
  const command = new InvokeCommand({ FunctionName, Payload: JSON.stringify({ action: "doctor", cluster }) });
  const reply = lambda.send(command, { requestTimeout: INVOKE_TIMEOUT_MS, abortSignal: signal });
  const { Payload, FunctionError } = await awsCall(
    "lambda:InvokeFunction",
    `the function ${FunctionName}`,
    reply,
  );
  const answer = JSON.parse(Payload?.transformToString() || "null");
  const { data } = selfCheckSchema.safeParse(answer);
  if (data === undefined) {
    const reason = FunctionError
      ? `failed: ${answer?.errorMessage}`
      : "gave an answer that this version cannot read";
    throw new ShardloopError("AWS_FUNCTION", `${FunctionName} ${reason}. Read its log, or deploy again.`);
  }
  if (cluster !== undefined || data.config === configFingerprint(settings)) return data.checks;
  const remedy = "Deploy this config, or give --config the one that is deployed.";
  return [
    ...data.checks,
    { name: "deployed config", status: "warning", detail: "It differs from this one", remedy },
  ];
}

/** The first worker's checks in full. Of the other functions, a line each and whatever they add to that. */
async function checkFunctions(
  { names, shards, lambda }: Pick<StackView, "names" | "shards" | "lambda">,
  settings: Settings,
  forwardsInLambda: boolean,
  narrowed: Narrowed = {},
): Promise<Check[]> {
  const functions: (readonly [label: string, name: string])[] = [
    ...shards.map((shard) => [`${shard} function`, names.shard(shard).function] as const),
    ["resync function", names.resync],
    ...(forwardsInLambda ? [["forward function", names.forward] as const] : []),
    ...(settings.admission ? [["admission function", names.admission] as const] : []),
  ];
  const answers = await Promise.all(
    functions.map(async ([label, name]) => ({
      label,
      usesBus: name !== names.admission,
      checks: await attempt("invocation", () => askFunction(lambda, name, settings, narrowed)),
    })),
  );
  const reached = (usesBus: boolean): string => {
    if (narrowed.cluster !== undefined) return "the cluster";
    if (settings.fleet !== undefined) return usesBus ? "the bus and the table" : "the table";
    return `${usesBus ? "the bus, " : ""}the table and the cluster`;
  };
  const told = new Set<string>();
  return answers.flatMap(({ label, usesBus, checks }, index): Check[] => {
    const troubles = checks.filter(({ status }) => status !== "ok");
    const shown = index === 0 ? checks : troubles.filter((check) => !told.has(JSON.stringify(check)));
    for (const check of shown) told.add(JSON.stringify(check));
    if (shown.length > 0) return shown.map((check) => ({ ...check, name: `${label}: ${check.name}` }));
    return troubles.some(({ status }) => status === "failed")
      ? [{ name: label, status: "failed", detail: "It fails as the function above does" }]
      : [{ name: label, status: "ok", detail: `Its role reaches ${reached(usesBus)}` }];
  });
}

async function checkOutsideEvents(view: StackView, { handlers }: Settings): Promise<Check[]> {
  const { outsideEvents: queue, outsideEventRule, resync } = view.names;
  const checks: Check[] = [];
  for (const handler of handlers) {
    const { name } = handler.definition;
    for (const [index, { pattern }] of outsideEventRules(handler).entries()) {
      const route = { bus: "default", rule: outsideEventRule(name, index + 1), pattern, queue };
      const check = (): Promise<Finding> =>
        checkRule(view, { ...route, carries: ["the stack's", "outside events"] });
      checks.push(...(await named(`${name} outside events`, check)));
    }
  }
  if (checks.length === 0) return [];
  const source = await named("outside event source", () => checkTrigger(view, { function: resync, queue }));
  return [...checks, ...source];
}

/** Has each function of a fleet check one of its clusters, with its own role and network. */
export async function checkAwsCluster(
  settings: Settings,
  { stage, ...client }: AwsTarget,
  forwarderRunsIn: "lambda" | "cluster",
  narrowed: Narrowed,
): Promise<Check[]> {
  const lambda = new LambdaClient(clientConfig(client));
  const view = {
    names: stackNames(settings.clusterName, stage),
    shards: settings.shards.map(({ name }) => name),
    lambda,
  };
  return checkFunctions(view, settings, forwarderRunsIn === "lambda", narrowed).finally(() =>
    lambda.destroy(),
  );
}

/**
 * Checks a stack's resources with the caller's credentials, then has each function check the cluster
 * with its own role. It changes nothing and never rejects.
 */
export async function checkAws(
  settings: Settings,
  target: AwsTarget,
  forwarderRunsIn: "lambda" | "cluster" = "lambda",
  connect?: () => Promise<Cluster>,
): Promise<Check[]> {
  let stack: AwsStack;
  try {
    stack = await openAws(settings, target);
  } catch (error) {
    return [{ name: "bus", status: "failed", detail: messageOf(error) }];
  }
  const { stage, ...client } = target;
  const view: StackView = {
    names: stackNames(settings.clusterName, stage),
    shards: settings.shards.map(({ name }) => name),
    dynamo: new DynamoDBClient(clientConfig(client)),
    events: new EventBridgeClient(clientConfig(client)),
    lambda: new LambdaClient(clientConfig(client)),
    queues: stack.queues,
  };
  const checks: Check[] = [{ name: "bus", status: "ok", detail: `${view.names.bus} is in ${target.region}` }];
  checks.push(...(await named("table", () => checkTable(view))));
  // Shard by shard, since the quotas for these calls are low.
  for (const shard of view.shards) {
    const own = view.names.shard(shard);
    const route = { ...own, bus: view.names.bus, pattern: eventPattern(shard, view.shards) };
    const found = await Promise.all([
      named(`${shard} rule`, () => checkRule(view, { ...route, carries: ["the shard's", "requests"] })),
      named(`${shard} queues`, () => checkQueues(view, shard)),
      named(`${shard} event source`, () => checkTrigger(view, own)),
    ]);
    checks.push(...found.flat());
  }
  checks.push(...(await checkOutsideEvents(view, settings)));
  checks.push(
    ...(await named("concurrency", () => checkConcurrency(view, settings.admission !== undefined))),
  );
  const forwarder = (): Promise<Finding> =>
    settings.fleet === undefined ? checkForwarder(stack.store) : checkTenure(stack.store);
  // A fleet's pods keep only each cluster's lease, which is among that cluster's checks.
  if (settings.fleet === undefined || forwarderRunsIn === "lambda")
    checks.push(...(await named("forwarder", forwarder)));
  checks.push(...(await checkFunctions(view, settings, forwarderRunsIn === "lambda")));
  const { checks: ofUrl, url } = await checkAdmissionUrl(settings, view.names, target);
  checks.push(...ofUrl);
  if (connect && settings.fleet === undefined)
    checks.push(
      ...(await checkStackHooks({ settings, store: stack.store, names: view.names, url, connect })),
    );
  if (connect && settings.fleet === undefined)
    checks.push(...(await checkCrdsAsCaller(settings, stack.store, connect)));
  stack.close();
  for (const sdk of [view.dynamo, view.events, view.lambda]) sdk.destroy();
  return checks;
}
