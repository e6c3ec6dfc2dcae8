import * as z from "zod";
import { duration } from "../api/duration.ts";
import { UsageError } from "../base/errors.ts";

/** The only periods that CloudWatch Logs accepts. */
const RETENTION_DAYS = [
  1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653,
] as const;

/** Each pattern also keeps out `*`, `?` and `${`, which IAM, CloudFormation and osls would interpret. */
function shaped(pattern: RegExp, example: string): z.ZodString {
  return z.string().regex(pattern, `Write it like ${example}`);
}

function arn(service: string, resource: string, example: string): z.ZodString {
  const pattern = new RegExp(`^arn:aws[a-z-]*:${service}:[a-z0-9-]*:(\\d{12}|aws):${resource}$`);
  return shaped(pattern, `arn:aws:${service}:${example}`);
}

const stageSchema = z
  .string()
  .regex(/^[A-Za-z0-9-]{1,32}$/, "A stage is up to 32 letters, digits and dashes, such as prod");

export const regionSchema = shaped(/^[a-z]{2,4}(-[a-z]+)+-\d+$/, "eu-west-1");

export const eksNameSchema = shaped(/^[0-9A-Za-z][\w-]{0,99}$/, "prod-eu");

export const roleArnSchema = arn("iam", "role/[\\w+=,.@/-]+", ":111122223333:role/shardloop");

const eksSchema = z.strictObject({
  name: eksNameSchema
    .optional()
    .describe("The EKS cluster, in the stack's account and region. Default: cluster.name."),
  accessEntries: z
    .boolean()
    .default(true)
    .describe("Create an EKS access entry for each function's role. Turn it off to map the roles yourself."),
});

const vpcSchema = z.strictObject({
  subnetIds: z
    .array(shaped(/^subnet-[0-9a-f]+$/, "subnet-0123456789abcdef0"))
    .min(1)
    .max(16)
    .describe("Private subnets that reach the API server, and AWS through NAT or VPC endpoints."),
  securityGroupIds: z
    .array(shaped(/^sg-[0-9a-f]+$/, "sg-0123456789abcdef0"))
    .min(1)
    .max(5)
    .describe("Security groups that the API server admits on port 443."),
});

const alarmsSchema = z.strictObject({
  topicArn: arn("sns", "[\\w-]{1,256}", "eu-west-1:111122223333:on-call")
    .optional()
    .describe("An SNS topic of yours for the alarms. Default: the stack creates one."),
  emails: z
    .array(shaped(/^[\w.%+'-]+@[A-Za-z0-9.-]+$/, "on-call@example.com"))
    .max(10)
    .default([])
    .describe("Addresses to subscribe to the topic. Each must confirm by mail."),
  notifyWhenClear: z
    .boolean()
    .default(false)
    .describe("Also notify when an alarm turns OK, which each one does once when it is created."),
  queueAge: duration
    .refine((ms) => ms >= 60_000, "Allow at least 1m: SQS reports a queue's age once a minute")
    .prefault("20m")
    .describe("Alarm when a shard's oldest message is older than this."),
});

const tagsSchema = z
  .record(
    z.string().regex(/^(?!aws:)[\p{L}\p{N} _.:/=+@-]{1,128}$/iu, "This cannot be the key of an AWS tag"),
    z.string().regex(/^[\p{L}\p{N} _.:/=+@-]{1,256}$/u, "This cannot be the value of an AWS tag"),
  )
  .refine((tags) => Object.keys(tags).length <= 40, "Give at most 40 tags");

/** The `aws:` section. */
export const awsSchema = z
  .strictObject({
    region: regionSchema
      .optional()
      .describe("The stack's region. --region overrides it. Default: AWS_REGION, then us-east-1."),
    stage: stageSchema
      .default("dev")
      .describe("Tells apart several stacks for one cluster name. --stage overrides it."),
    eks: eksSchema.prefault({}).describe("How the functions reach an EKS cluster."),
    kubeconfigSecret: shaped(
      /^(arn:aws[a-z-]*:secretsmanager:[a-z0-9-]+:\d{12}:secret:)?[\w/+=.@-]{1,512}$/,
      "shardloop/prod/kubeconfig, or as the secret's full ARN",
    )
      .optional()
      .describe("Name or ARN of a Secrets Manager secret that holds a kubeconfig. It replaces eks."),
    vpc: vpcSchema.optional().describe("Attach the functions to a VPC, to reach a private API server."),
    permissionsBoundary: arn("iam", "policy/[\\w+=,.@/-]+", ":111122223333:policy/boundary")
      .optional()
      .describe("A managed policy to set as the permissions boundary of every role."),
    kmsKeyArn: arn("kms", "key/[\\w-]+", "eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab")
      .optional()
      .describe(
        "Your own KMS key for the table, queues, logs and topic. Default: AWS's keys, and a new one for the topic.",
      ),
    existingTable: z
      .boolean()
      .default(false)
      .describe("Use the table that a removed stack of the same cluster and stage left behind."),
    logRetentionDays: z
      .literal(RETENTION_DAYS)
      .default(30)
      .describe("How long the functions' logs are kept."),
    memoryMb: z
      .int()
      .min(256)
      .max(10_240)
      .default(512)
      .describe("Memory of the reconcile, resync and admission functions."),
    metrics: z
      .boolean()
      .default(true)
      .describe("Publish CloudWatch metrics. Without them only the queues have alarms."),
    dashboard: z.boolean().default(false).describe("Add a CloudWatch dashboard to the stack."),
    tracing: z
      .boolean()
      .default(false)
      .describe("Bundle the OpenTelemetry SDK, which the functions' OTEL_* variables then set up."),
    allowPublicSideEffects: z
      .boolean()
      .default(false)
      .describe("Serve admission hooks that have side effects, such as reserving quota, at the public URL."),
    groupEvents: z
      .boolean()
      .default(true)
      .describe("Have each shard's rule tell SQS an event's namespace, so that the queue can be fair."),
    alarms: alarmsSchema.prefault({}).describe("Where alarms go, and when."),
    tags: tagsSchema.default({}).describe("Tags for the stack and its resources."),
  })
  .describe("The stack on AWS. `shardloop run` ignores it.");

export type AwsConfig = z.output<typeof awsSchema>;

/** Which of a cluster's stacks is meant. */
export interface StackTarget {
  readonly stage: string;
  readonly region: string;
}

function checked(schema: z.ZodString, source: string, value: unknown): string | undefined {
  if (value === undefined) return undefined;
  const { data, error } = schema.safeParse(value);
  if (error === undefined) return data;
  throw new UsageError(
    "TARGET_INVALID",
    `${source} is ${JSON.stringify(value)}. ${error.issues[0]?.message}.`,
  );
}

/** Deploying and every command choose alike, so that a command looks where the deploy went. */
export function stackTarget(
  aws: AwsConfig,
  flags: Partial<StackTarget> = {},
  env: NodeJS.ProcessEnv = process.env,
): StackTarget {
  return {
    stage: checked(stageSchema, "--stage", flags.stage) ?? aws.stage,
    region:
      checked(regionSchema, "--region", flags.region) ??
      aws.region ??
      checked(regionSchema, "AWS_REGION", env.AWS_REGION || undefined) ??
      checked(regionSchema, "AWS_DEFAULT_REGION", env.AWS_DEFAULT_REGION || undefined) ??
      "us-east-1",
  };
}
