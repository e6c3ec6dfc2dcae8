import { GetAccountSettingsCommand, ListEventSourceMappingsCommand } from "@aws-sdk/client-lambda";
import { messageOf } from "../../../base/errors.ts";
import { awsCall } from "../calls.ts";
import type { Finding, StackView } from "./resources.ts";

/** Two forwarders at a hand-over, the minutely one that looks at them, and two runs of resync that overlap. */
const SCHEDULED_INSTANCES = 5;
/** Nothing caps it: it takes one for each review under way. This is room for a modest burst. */
const ADMISSION_INSTANCES = 20;

async function queueInstances({ lambda }: StackView, FunctionName: string): Promise<number> {
  const { EventSourceMappings = [] } = await awsCall(
    "lambda:ListEventSourceMappings",
    `the function ${FunctionName}`,
    lambda.send(new ListEventSourceMappingsCommand({ FunctionName })),
  );
  return EventSourceMappings.reduce((sum, one) => sum + (one.ScalingConfig?.MaximumConcurrency ?? 0), 0);
}

async function compare(view: StackView, admits: boolean): Promise<Finding> {
  const { names, shards, lambda } = view;
  const reply = lambda.send(new GetAccountSettingsCommand());
  const { AccountLimit } = await awsCall("lambda:GetAccountSettings", "the account", reply);
  const available = AccountLimit?.UnreservedConcurrentExecutions ?? AccountLimit?.ConcurrentExecutions ?? 0;
  const caps: number[] = [];
  for (const name of [...shards.map((shard) => names.shard(shard).function), names.resync])
    caps.push(await queueInstances(view, name));
  const needed = caps.reduce(
    (sum, cap) => sum + cap,
    SCHEDULED_INSTANCES + (admits ? ADMISSION_INSTANCES : 0),
  );
  const reviews = admits ? `, counting ${ADMISSION_INSTANCES} for admission` : "";
  const detail = `The stack can run ${needed} instances at once${reviews}, and the account's unreserved concurrency is ${available}`;
  if (needed <= available) return { status: "ok", detail };
  const oneIsEnough = Math.max(...caps) >= available;
  return {
    status: oneIsEnough ? "failed" : "warning",
    detail: `${detail}, so ${oneIsEnough ? "one busy shard" : "busy shards"} can starve ${admits ? "admission, " : ""}forward and resync`,
    remedy:
      'Lower the shards\' concurrency, or raise the quota "Concurrent executions": aws service-quotas ' +
      "request-service-quota-increase --service-code lambda --quota-code L-B99A9384 --desired-value " +
      Math.max(1000, (AccountLimit?.ConcurrentExecutions ?? 0) + needed - available),
  };
}

/** Whether the account has room for every instance that the deployed event sources allow. */
export function checkConcurrency(view: StackView, admits = false): Promise<Finding> {
  // An operator's policy may be older than this check, and that is no fault of the stack.
  return compare(view, admits).catch((error: unknown) => ({ status: "warning", detail: messageOf(error) }));
}
