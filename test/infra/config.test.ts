// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the variables of osls and CloudFormation
import { afterAll, describe, expect, it } from "vitest";
import { awsSchema, stackTarget } from "../../src/config/aws.ts";
import { install, OIDC, removeDirectories } from "./support.ts";

afterAll(removeDirectories);

describe("the aws and forwarder sections", () => {
  it.each([
    { at: "aws.stage", aws: { stage: "a_b" } },
    { at: "aws.region", aws: { region: "Ireland" } },
    { at: "aws.eks.name", aws: { eks: { name: "*" } } },
    { at: "aws.kubeconfigSecret", aws: { kubeconfigSecret: "${env:HOME}" } },
    { at: "aws.kubeconfigSecret", aws: { kubeconfigSecret: "prod-*" } },
    { at: "aws.kmsKeyArn", aws: { kmsKeyArn: "arn:aws:kms:eu-west-1:111122223333:alias/aws/sqs" } },
    { at: "aws.vpc.securityGroupIds", aws: { vpc: { subnetIds: ["subnet-0a"] } } },
    { at: "aws.logRetentionDays", aws: { logRetentionDays: 10 } },
    { at: "aws.alarms.queueAge", aws: { alarms: { queueAge: "10s" } } },
    { at: "aws.tags", aws: { tags: { "aws:owner": "me" } } },
    { at: "aws.tags.owner", aws: { tags: { owner: "${env:HOME}" } } },
    {
      at: "forwarder.tolerations",
      forwarder: { tolerations: [{ key: "a", operator: "Exists", value: "b" }] },
    },
    { at: "forwarder.image", forwarder: { image: "two words" } },
  ])("refuses a bad $at", async ({ at, ...config }) => {
    await expect(install(config)).rejects.toThrow(at);
  });

  it("refuses a KMS key or a topic of another region", async () => {
    const kmsKeyArn = "arn:aws:kms:us-east-2:111122223333:key/1234abcd";
    const topicArn = "arn:aws:sns:us-east-2:111122223333:on-call";
    await expect(install({ aws: { kmsKeyArn } })).rejects.toThrow(/aws.kmsKeyArn is in us-east-2.*eu-west-1/);
    await expect(install({ aws: { alarms: { topicArn } } })).rejects.toThrow(
      /aws.alarms.topicArn is in us-east-2/,
    );
  });

  it("refuses a forwarder in the cluster that could get no AWS credentials", async () => {
    const aws = { kubeconfigSecret: "prod" };
    await expect(install({ aws, forwarder: { runIn: "cluster" } })).rejects.toThrow(
      "forwarder.oidcProviderArn",
    );
    await install({ aws, forwarder: { runIn: "cluster", oidcProviderArn: OIDC } });
  });
});

describe("stackTarget", () => {
  const config = { stage: "live", region: "eu-west-2" };
  const env = { AWS_REGION: "eu-west-3", AWS_DEFAULT_REGION: "eu-north-1" };

  it.each([
    { by: "the flags", aws: config, flags: { stage: "x", region: "eu-west-1" }, env, is: "x eu-west-1" },
    { by: "the config", aws: config, env, is: "live eu-west-2" },
    { by: "AWS_REGION", env, is: "dev eu-west-3" },
    { by: "AWS_DEFAULT_REGION", env: { ...env, AWS_REGION: "" }, is: "dev eu-north-1" },
    { by: "default", env: {}, is: "dev us-east-1" },
  ])("chooses by $by", ({ aws = {}, flags, env, is }) => {
    const { stage, region } = stackTarget(awsSchema.parse(aws), flags, env);
    expect(`${stage} ${region}`).toBe(is);
  });

  it("names the flag that is wrong", () => {
    expect(() => stackTarget(awsSchema.parse({}), { stage: "a b" })).toThrow('--stage is "a b". A stage is');
  });
});
