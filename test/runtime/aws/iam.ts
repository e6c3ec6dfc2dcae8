import type { AwsCall } from "../../../src/sandbox/aws/proxy.ts";
import type { EmulatedTemplate } from "../../../src/sandbox/aws/template.ts";

const arn = (service: string, resource: string) => `arn:aws:${service}:us-east-1:123456789012:${resource}`;

/** The action and resources by which AWS authorises a call, after its Service Authorization Reference. */
export function needsOf({ service, operation, input }: AwsCall): { action: string; resources: string[] } {
  const action = `${service}:${operation}`;
  const cluster = /^GET \/clusters\/([^/?]+)$/.exec(operation)?.[1];
  if (service === "eks" && cluster)
    return { action: "eks:DescribeCluster", resources: [arn("eks", `cluster/${cluster}`)] };
  if (service === "dynamodb") return { action, resources: [arn(service, `table/${input.TableName}`)] };
  if (service === "sqs") {
    const queue = String(input.QueueUrl ?? input.QueueName)
      .split("/")
      .at(-1)!;
    return { action: action.replace(/Batch$/, ""), resources: [arn(service, queue)] };
  }
  if (service === "events" && /Rule/.test(operation))
    return { action, resources: [arn(service, `rule/${input.EventBusName}/${input.Rule ?? input.Name}`)] };
  if (service === "events") {
    const buses = (input.Entries as any[] | undefined)?.map((entry) => entry.EventBusName) ?? [input.Name];
    return { action, resources: buses.map((bus = "default") => arn(service, `event-bus/${bus}`)) };
  }
  return { action, resources: ["unknown"] };
}

/** Counts only an exact action on an exact resource or a prefix of names, with no condition: stricter than IAM. */
export function isAllowed(template: EmulatedTemplate, call: AwsCall): boolean {
  const role = template.all<any>("AWS::IAM::Role").find(({ id }) => id === call.caller);
  const statements: any[] =
    role?.Policies.flatMap(({ PolicyDocument }: any) => PolicyDocument.Statement) ?? [];
  const { action, resources } = needsOf(call);
  return resources.every((resource) =>
    statements.some(
      ({ Effect, Action, Resource, Condition }) =>
        Effect === "Allow" &&
        !Condition &&
        [Action].flat().includes(action) &&
        [Resource]
          .flat()
          .some((one) => one === resource || (one.endsWith("_*") && resource.startsWith(one.slice(0, -1)))),
    ),
  );
}
