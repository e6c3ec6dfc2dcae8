// The actions and resources by which AWS authorises a call, after its Service Authorization Reference.
import { MOTO_ACCOUNT } from "../../../src/sandbox/aws/moto.ts";
import type { AwsCall } from "../../../src/sandbox/aws/proxy.ts";

export interface Need {
  readonly action: string;
  readonly resource: string;
}

type Needs = [operation: string, resource: string][];
type Arn = (resource: string) => string;

const S3_OPERATIONS: Record<string, string> = {
  "PUT bucket": "CreateBucket",
  "DELETE bucket": "DeleteBucket",
  "GET bucket": "ListBucket",
  "HEAD bucket": "ListBucket",
  "GET bucket versioning": "GetBucketVersioning",
  "PUT bucket versioning": "PutBucketVersioning",
  "GET object": "GetObject",
  "PUT object": "PutObject",
  "DELETE object": "DeleteObject",
};

const SERVICES: Record<string, (operation: string, input: any, arn: Arn) => Needs> = {
  dynamodb(operation, { TableName, RequestItems, TransactItems }, arn) {
    const inTransaction = TransactItems?.flatMap(Object.entries).map(([verb, { TableName }]: any) => [
      `${verb}Item`,
      arn(`table/${TableName}`),
    ]);
    const tables = RequestItems ? Object.keys(RequestItems) : [TableName];
    return inTransaction ?? tables.map((table) => [operation, arn(`table/${table}`)]);
  },
  sqs: (operation, { QueueUrl, QueueName }, arn) => [
    [operation.replace(/Batch$/, ""), arn((QueueUrl ?? QueueName).split("/").at(-1))],
  ],
  events(operation, { Entries, EventBusName = "default", Name, Rule = Name }, arn) {
    if (operation.includes("Rule"))
      return [[operation, arn(EventBusName === "default" ? `rule/${Rule}` : `rule/${EventBusName}/${Rule}`)]];
    const buses: string[] = Entries?.map((entry: any) => entry.EventBusName) ?? [Name];
    return buses.map((bus = "default") => [operation, arn(`event-bus/${bus}`)]);
  },
  secretsmanager: (operation, { SecretId }, arn) => [
    [operation, SecretId.startsWith("arn:") ? SecretId : arn(`secret:${SecretId}-AbCdEf`)],
  ],
  sts: (operation, { RoleArn = "*" }) => [[operation, RoleArn]],
  eks(operation, _, arn) {
    const [matched, name] = /^GET \/clusters(?:\/([^/?]+))?(?:\?|$)/.exec(operation) ?? [];
    if (!matched) return [];
    return [name ? ["DescribeCluster", arn(`cluster/${name}`)] : ["ListClusters", "*"]];
  },
  lambda(operation, _, arn) {
    const name = /functions\/([^/]+)\/invocations/.exec(operation)?.[1];
    return name ? [["InvokeFunction", arn(`function:${name}`)]] : [];
  },
  s3(operation) {
    const [, method, bucket, key, part] = /^(\w+) \/([^/?]+)\/?([^?]*)\??(\w*)/.exec(operation) ?? [];
    const known = S3_OPERATIONS[key ? `${method} object` : `${method} bucket ${part}`.trim()];
    return known ? [[known, `arn:aws:s3:::${key ? `${bucket}/${key}` : bucket}`]] : [];
  },
};

export function needsOf({ service, region, operation, input }: AwsCall): Need[] {
  const arn: Arn = (resource) => `arn:aws:${service}:${region}:${MOTO_ACCOUNT}:${resource}`;
  const needs = SERVICES[service]?.(operation, input, arn) ?? [];
  if (needs.length === 0)
    throw new Error(`Add what ${service} needs for "${operation}" to ${import.meta.filename}.`);
  return needs.map(([name, resource]) => ({ action: `${service}:${name}`, resource }));
}

/** What an action also needs of the key, when its table or queue is encrypted with one of the user's. */
export function keyActionsFor(action: string): string[] {
  if (action === "sqs:SendMessage") return ["kms:GenerateDataKey", "kms:Decrypt"];
  return /^(sqs:ReceiveMessage|dynamodb:(\w+Item|Query|Scan))$/.test(action) ? ["kms:Decrypt"] : [];
}
