import { runSimulation } from "@cloud-copilot/iam-simulate";
import { MOTO_ACCOUNT, MOTO_REGION } from "../../../src/sandbox/aws/moto.ts";
import type { AwsCall } from "../../../src/sandbox/aws/proxy.ts";
import type { EmulatedTemplate } from "../../../src/sandbox/aws/template.ts";
import { keyActionsFor, type Need, needsOf } from "./needs.ts";

interface Attempt extends Need {
  /** A role's logical ID, or a service's principal. */
  readonly caller: string;
  readonly context?: Record<string, string | string[]>;
}

/** What the stack cannot write, such as a key's policy or a foreign role's trust, is taken to defer to the caller's account. */
function deferringPolicy({ action, resource }: Need): object | undefined {
  const isForeign = ![MOTO_ACCOUNT, "", undefined].includes(resource.split(":")[4]);
  if (resource === "*" || !(isForeign || /^(kms|sts):/.test(action))) return undefined;
  const Principal = { AWS: `arn:aws:iam::${MOTO_ACCOUNT}:root` };
  const on = !action.startsWith("sts:") && { Resource: "*" };
  return { Version: "2012-10-17", Statement: [{ Effect: "Allow", Principal, Action: action, ...on }] };
}

async function outcomeOf(template: EmulatedTemplate, attempt: Attempt): Promise<string> {
  const { caller, action, resource, context } = attempt;
  const role = template.all<any>("AWS::IAM::Role").find(({ id }) => id === caller);
  const queuePolicy = template
    .all<any>("AWS::SQS::QueuePolicy")
    .find(({ PolicyDocument }) => PolicyDocument.Statement[0].Resource === resource);
  const result = await runSimulation(
    {
      request: {
        principal: role ? `arn:aws:sts::${MOTO_ACCOUNT}:assumed-role/${caller}/function` : caller,
        action,
        resource: { resource, accountId: resource.split(":")[4] || MOTO_ACCOUNT },
        contextVariables: { "aws:SecureTransport": "true", ...context },
      },
      identityPolicies: (role?.Policies ?? []).map(({ PolicyName, PolicyDocument }: any) => ({
        name: PolicyName,
        policy: PolicyDocument,
      })),
      resourcePolicy: queuePolicy?.PolicyDocument ?? deferringPolicy(attempt),
      serviceControlPolicies: [],
      resourceControlPolicies: [],
    },
    {},
  );
  return result.resultType === "error" ? JSON.stringify(result.errors) : result.overallResult;
}

/** The user's keys, by the ARN of the table or queue that each encrypts. */
function keysOf(template: EmulatedTemplate): Map<string, string | undefined> {
  const arn = (service: string, name: string) => `arn:aws:${service}:${MOTO_REGION}:${MOTO_ACCOUNT}:${name}`;
  return new Map([
    ...template
      .all<any>("AWS::SQS::Queue")
      .map((queue) => [arn("sqs", queue.QueueName), queue.KmsMasterKeyId] as const),
    ...template
      .all<any>("AWS::DynamoDB::Table")
      .map(
        (table) =>
          [arn("dynamodb", `table/${table.TableName}`), table.SSESpecification.KMSMasterKeyId] as const,
      ),
  ]);
}

function* attemptsOfRoles(template: EmulatedTemplate, calls: readonly AwsCall[]): Generator<Attempt> {
  const roles = new Set(template.all("AWS::IAM::Role").map(({ id }) => id));
  const keys = keysOf(template);
  for (const call of calls.filter(({ caller }) => roles.has(caller))) {
    const { caller, service, region } = call;
    for (const need of needsOf(call)) {
      const { Key, Item, ExpressionAttributeValues: values } = (call.input ?? {}) as any;
      const partition = service === "dynamodb" && ((Key ?? Item)?.pk ?? values?.[":partition"])?.S;
      yield { caller, ...need, ...(partition && { context: { "dynamodb:LeadingKeys": [partition] } }) };
      const key = keys.get(need.resource);
      if (key === undefined) continue;
      const context = { "kms:ViaService": `${service}.${region}.amazonaws.com` };
      for (const action of keyActionsFor(need.action)) yield { caller, action, resource: key, context };
    }
  }
}

/** moto delivers an event whatever the queue's policy says. */
function* attemptsOfRules(template: EmulatedTemplate): Generator<Attempt> {
  for (const { EventPattern, EventBusName, Name, Targets } of template.all<any>("AWS::Events::Rule")) {
    if (EventPattern === undefined) continue;
    const path = EventBusName ? `${EventBusName}/${Name}` : Name;
    const context = { "aws:SourceArn": `arn:aws:events:${MOTO_REGION}:${MOTO_ACCOUNT}:rule/${path}` };
    for (const resource of Targets.flatMap(({ Arn, DeadLetterConfig }: any) =>
      [Arn, DeadLetterConfig?.Arn ?? []].flat(),
    ))
      yield { caller: "events.amazonaws.com", action: "sqs:SendMessage", resource, context };
  }
}

/** A line for each call of the template's roles, and each delivery of its rules, that its policies do not allow. */
export async function refusalsOf(template: EmulatedTemplate, calls: readonly AwsCall[]): Promise<string[]> {
  const attempts = [...attemptsOfRoles(template, calls), ...attemptsOfRules(template)];
  const refusals: string[] = [];
  for (const attempt of new Map(attempts.map((one) => [JSON.stringify(one), one])).values()) {
    const outcome = await outcomeOf(template, attempt);
    if (outcome !== "Allowed")
      refusals.push(`${attempt.caller}: ${attempt.action} on ${attempt.resource}: ${outcome}`);
  }
  return refusals;
}
