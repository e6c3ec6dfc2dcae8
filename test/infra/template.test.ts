import { readFileSync } from "node:fs";
import fc from "fast-check";
import { afterAll, describe, expect, it } from "vitest";
import { shardIds } from "../../infra/template/cloudformation.ts";
import { functionDefinition, stackFunctions } from "../../infra/template/functions.ts";
import { stackTemplate } from "../../infra/template/index.ts";
import {
  archiver,
  BOUNDARY,
  install,
  KEY,
  OIDC,
  ofType,
  removeDirectories,
  shardsNamed,
  VPC,
} from "./support.ts";

afterAll(removeDirectories);

async function templateOf(config: object = {}): Promise<any> {
  return stackTemplate(await install(config));
}

/** Each statement of a role as one line, with the stack's own account and region left out. */
function accessOf(template: any, role: string): string[] {
  return template.Resources[role].Properties.Policies[0].PolicyDocument.Statement.map(
    ({ Effect, Action, Resource }: any) => {
      const resource = Resource["Fn::Sub"]?.replace(/\$\{.*?\}:|^arn:/g, "") ?? Resource;
      return `${Effect} ${[Action].flat().join()} on ${resource}`;
    },
  );
}

const STORE_AND_BUS = [
  "Allow dynamodb:GetItem,dynamodb:PutItem,dynamodb:DeleteItem,dynamodb:Query on dynamodb:table/shardloop-prod-dev",
  "Allow events:PutEvents,events:DescribeEventBus on events:event-bus/shardloop-prod-dev",
];

describe("a shard", () => {
  it("gives its events no message group with groupEvents off", async () => {
    const { Resources } = await templateOf({ aws: { groupEvents: false } });
    expect(Object.keys(Resources.ShardDefaultRule.Properties.Targets[0])).toEqual([
      "Id",
      "Arn",
      "DeadLetterConfig",
    ]);
  });

  it("has a rule that only it matches, and queues that only that rule may send to", async () => {
    const { Resources } = await templateOf({ shards: shardsNamed("a", "b", "c") });
    const { Properties: rule, DependsOn } = Resources.ShardBRule;
    expect(rule.EventPattern.detail).toEqual({ shard: ["b"] });
    expect(rule.Targets).toEqual([
      {
        Id: "queue",
        Arn: { "Fn::GetAtt": ["ShardBQueue", "Arn"] },
        DeadLetterConfig: { Arn: { "Fn::GetAtt": ["ShardBDeadLetters", "Arn"] } },
        SqsParameters: { MessageGroupId: "$.detail.tenant" },
      },
    ]);
    expect(DependsOn).toEqual(["Bus", "ShardBQueuePolicy", "ShardBDeadLettersPolicy"]);
    for (const queue of ["ShardBQueue", "ShardBDeadLetters"]) {
      const { Queues, PolicyDocument } = Resources[`${queue}Policy`].Properties;
      const allowed = PolicyDocument.Statement.filter(({ Effect }: any) => Effect === "Allow");
      expect(Queues).toEqual([{ Ref: queue }]);
      expect(allowed.map(({ Condition }: any) => Condition.ArnEquals["aws:SourceArn"]["Fn::Sub"])).toEqual([
        expect.stringMatching(new RegExp(`:rule/${rule.EventBusName}/${rule.Name}$`)),
      ]);
    }
  });

  it("that comes last also takes the requests for unknown shards, once the others have their rules", async () => {
    const { ShardCRule } = (await templateOf({ shards: shardsNamed("a", "b", "c") })).Resources;
    expect(ShardCRule.Properties.EventPattern.detail).toEqual({ shard: [{ "anything-but": ["a", "b"] }] });
    expect(ShardCRule.DependsOn).toEqual(expect.arrayContaining(["ShardARule", "ShardBRule"]));
  });

  it("leaves the others' resources as they were when it is added or removed", async () => {
    const before = await templateOf({ shards: shardsNamed("a", "c") });
    const after = await templateOf({ shards: shardsNamed("b", "a", "c") });
    const { ShardCRule: _takesTheRest, ...others } = before.Resources;
    const notSummed = Object.entries<any>(others).filter(([, { Properties }]) => !Properties.Metrics);
    expect(after.Resources).toMatchObject(Object.fromEntries(notSummed));
    expect(Object.keys(after.Resources).filter((id) => !(id in before.Resources))).toEqual([
      "ShardBQueue",
      "ShardBDeadLetters",
      "ShardBQueuePolicy",
      "ShardBDeadLettersPolicy",
      "ShardBRule",
      "ReconcileBRole",
      "ReconcileBAccessEntry",
      "ShardBDeadLettersAlarm",
      "ShardBQueueAgeAlarm",
    ]);
  });

  it("has logical IDs of its own, whatever its name", () => {
    const name = fc.stringMatching(/^[a1x]([a1x-]{0,3}[a1x])?$/);
    fc.assert(
      fc.property(fc.uniqueArray(name, { minLength: 20, maxLength: 40 }), (names) => {
        const ids = names.flatMap((shard) => Object.values(shardIds(shard)));
        expect(new Set(ids).size).toBe(ids.length);
        expect(ids.join("")).toMatch(/^[A-Za-z0-9]+$/);
      }),
      { seed: 1, numRuns: 50 },
    );
    // A change here would break the upgrade of every stack that has such a shard.
    expect(shardIds("team-a").queue).toBe("ShardTeamaX96c2886cQueue");
  });
});

describe("IAM", () => {
  it("confines each function to its own log group and its own shard's queues", async () => {
    const template = await templateOf({ shards: shardsNamed("a", "b") });
    const logs =
      "Allow logs:CreateLogStream,logs:PutLogEvents on logs:log-group:/aws/lambda/shardloop-prod-dev";
    const cluster = "Allow eks:DescribeCluster on eks:cluster/prod";
    expect(accessOf(template, "ReconcileBRole")).toEqual([
      `${logs}_reconcile_b:*`,
      ...STORE_AND_BUS,
      expect.stringMatching(/^Allow sqs:\S*ReceiveMessage\S* on sqs:shardloop-prod-dev_shard_b$/),
      "Allow sqs:SendMessage on sqs:shardloop-prod-dev_dead_b",
      cluster,
    ]);
    expect(accessOf(template, "ResyncRole")).toEqual([
      `${logs}_resync:*`,
      ...STORE_AND_BUS,
      "Allow sqs:GetQueueUrl,sqs:SendMessage on sqs:shardloop-prod-dev_shard_*",
      "Allow events:DescribeRule,events:ListTargetsByRule on events:rule/shardloop-prod-dev/shardloop-prod-dev_shard_*",
      cluster,
    ]);
    expect(accessOf(template, "ForwardRole")).toEqual([`${logs}_forward:*`, ...STORE_AND_BUS, cluster]);
  });

  const read = "Allow s3:GetObject on arn:aws:s3:::archive/*";
  it.each([
    { when: "it applies", granted: [read, "Allow s3:PutObject on arn:aws:s3:::archive/*"] },
    { when: "everything observes", mode: "observe", options: { mode: "apply" }, granted: [read] },
    { when: "it alone observes", options: { mode: "observe" }, granted: [read] },
    { when: "its options name no resource", options: { buckets: [] }, granted: [] },
  ])("gives a handler's statements to the workers alone when $when", async ({ mode, options, granted }) => {
    const template = await templateOf({ mode, handlers: { [archiver]: options ?? {} } });
    const s3 = (role: string) => accessOf(template, role).filter((line) => line.includes("s3:"));
    expect(s3("ReconcileDefaultRole")).toEqual(granted);
    expect([...s3("ResyncRole"), ...s3("ForwardRole")]).toEqual([]);
  });

  it("puts the boundary on every role", async () => {
    const template = await templateOf({
      aws: { permissionsBoundary: BOUNDARY },
      forwarder: { runIn: "cluster" },
    });
    const roles = Object.values(ofType(template, "AWS::IAM::Role"));
    expect(roles.map((role) => role.PermissionsBoundary)).toEqual([BOUNDARY, BOUNDARY, BOUNDARY]);
  });

  it("lets Lambda, but not the function's code, make network interfaces in a VPC", async () => {
    const { Resources } = await templateOf({ aws: { vpc: VPC } });
    const [allow, deny] = Resources.ResyncRole.Properties.Policies[0].PolicyDocument.Statement.slice(-2);
    expect(allow).toMatchObject({ Effect: "Allow", Action: expect.arrayContaining(deny.Action) });
    expect(deny).toMatchObject({
      Effect: "Deny",
      Action: expect.arrayContaining(["ec2:CreateNetworkInterface"]),
    });
    expect(deny.Condition.ArnEquals["lambda:SourceFunctionArn"]["Fn::Sub"]).toMatch(
      /:shardloop-prod-dev_resync$/,
    );
  });
});

describe("the way into the cluster", () => {
  it("is an access entry for each role, and only the workers' group can write", async () => {
    const template = await templateOf({ shards: shardsNamed("a", "b"), aws: { eks: { name: "Prod_EU" } } });
    const entries = Object.values(ofType(template, "AWS::EKS::AccessEntry")).map(
      (entry) => `${entry.ClusterName} ${entry.PrincipalArn["Fn::GetAtt"][0]} ${entry.KubernetesGroups}`,
    );
    expect(entries).toEqual([
      "Prod_EU ReconcileARole shardloop-prod-dev:reconcile",
      "Prod_EU ReconcileBRole shardloop-prod-dev:reconcile",
      "Prod_EU ResyncRole shardloop-prod-dev:read",
      "Prod_EU ForwardRole shardloop-prod-dev:read",
    ]);
  });

  const arn = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:prod-AbCdEf";
  it.each([
    { aws: { eks: { accessEntries: false } }, may: "eks:DescribeCluster on eks:cluster/prod" },
    {
      aws: { kubeconfigSecret: "a/b" },
      may: "secretsmanager:GetSecretValue on secretsmanager:secret:a/b-??????",
    },
    { aws: { kubeconfigSecret: arn }, may: `secretsmanager:GetSecretValue on ${arn}` },
  ])("is no access entry with $aws", async ({ aws, may }) => {
    const template = await templateOf({ aws });
    expect(ofType(template, "AWS::EKS::AccessEntry")).toEqual({});
    expect(accessOf(template, "ResyncRole").slice(5)).toEqual([`Allow ${may}`]);
  });
});

it.each([
  { config: {}, sizes: [512, 512, 256] },
  { config: { aws: { memoryMb: 1024 }, forwarder: { memoryMb: 384 } }, sizes: [1024, 1024, 384] },
])("gives the forward function its own memory with $config", async ({ config, sizes }) => {
  const installation = await install(config);
  const functions = stackFunctions(installation).map((entry): any => functionDefinition(installation, entry));
  expect(functions.map(({ memorySize }) => memorySize)).toEqual(sizes);
});

describe("a forwarder in the cluster", () => {
  it("has a role for the table and the bus, by Pod Identity, in place of the function's", async () => {
    const template = await templateOf({ forwarder: { runIn: "cluster", namespace: "ops" } });
    expect(Object.keys(template.Resources).filter((id) => id.startsWith("Forward"))).toEqual([
      "ForwarderRole",
      "ForwarderPodIdentity",
    ]);
    expect(accessOf(template, "ForwarderRole")).toEqual(STORE_AND_BUS);
    expect(template.Resources.ForwarderPodIdentity.Properties).toMatchObject({
      ClusterName: "prod",
      Namespace: "ops",
      ServiceAccount: "shardloop-prod-dev-forwarder",
    });
  });

  it("trusts only its own ServiceAccount by OIDC", async () => {
    const { Resources } = await templateOf({ forwarder: { runIn: "cluster", oidcProviderArn: OIDC } });
    const issuer = "oidc.eks.eu-west-1.amazonaws.com/id/ABC";
    expect(Resources.ForwarderPodIdentity).toBeUndefined();
    expect(Resources.ForwarderRole.Properties.AssumeRolePolicyDocument.Statement).toEqual([
      {
        Effect: "Allow",
        Principal: { Federated: OIDC },
        Action: "sts:AssumeRoleWithWebIdentity",
        Condition: {
          StringEquals: {
            [`${issuer}:aud`]: "sts.amazonaws.com",
            [`${issuer}:sub`]: "system:serviceaccount:shardloop:shardloop-prod-dev-forwarder",
          },
        },
      },
    ]);
  });
});

describe("the table", () => {
  it("is recoverable and outlives the stack, and a reinstall reaches it by the same name", async () => {
    const { Table, ...rest } = (await templateOf()).Resources;
    expect(Table).toMatchObject({
      DeletionPolicy: "RetainExceptOnCreate",
      UpdateReplacePolicy: "Retain",
      Properties: { PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true } },
    });
    expect((await templateOf({ aws: { existingTable: true } })).Resources).toEqual(rest);
  });
});

describe("encryption", () => {
  it("uses by default no key that EventBridge or CloudWatch cannot", async () => {
    const template = await templateOf();
    const queues = Object.values(ofType(template, "AWS::SQS::Queue"));
    expect(queues.map((queue) => queue.SqsManagedSseEnabled)).toEqual([true, true]);
    // Spelled out, and true would be the billed key aws/dynamodb.
    expect(template.Resources.Table.Properties.SSESpecification).toEqual({ SSEEnabled: false });
    const { AlarmTopic, AlarmTopicKey, ...rest } = template.Resources;
    expect(JSON.stringify(rest)).not.toMatch(/kms/i);
    expect(AlarmTopic.Properties.KmsMasterKeyId).toEqual({ Ref: "AlarmTopicKey" });
    expect(AlarmTopicKey.Properties.KeyPolicy.Statement).toMatchObject([
      { Principal: { AWS: { Ref: "AWS::AccountId" } } },
      { Principal: { Service: "cloudwatch.amazonaws.com" }, Action: ["kms:Decrypt", "kms:GenerateDataKey*"] },
    ]);
  });

  it("uses the given key, and lets each role use it only through the services it calls", async () => {
    const template = await templateOf({ aws: { kmsKeyArn: KEY } });
    const { Resources } = template;
    for (const id of ["ShardDefaultQueue", "ShardDefaultDeadLetters", "AlarmTopic"]) {
      expect(Resources[id].Properties.KmsMasterKeyId).toBe(KEY);
    }
    expect(ofType(template, "AWS::KMS::Key")).toEqual({});
    expect(Resources.Table.Properties.SSESpecification.KMSMasterKeyId).toBe(KEY);
    expect(Resources.ReconcileDefaultRole.Properties.Policies[0].PolicyDocument.Statement.at(-1)).toEqual({
      Effect: "Allow",
      Action: ["kms:Decrypt", "kms:GenerateDataKey"],
      Resource: KEY,
      Condition: {
        StringEquals: {
          "kms:ViaService": ["dynamodb.eu-west-1.amazonaws.com", "sqs.eu-west-1.amazonaws.com"],
        },
      },
    });
    expect(accessOf(template, "ForwardRole").at(-1)).toBe(`Allow kms:Decrypt on ${KEY}`);
  });
});

describe("the alarms", () => {
  function watchedBy(alarm: any): string[] {
    const metrics = alarm.Metrics?.flatMap(({ MetricStat }: any) => MetricStat?.Metric ?? []) ?? [alarm];
    return metrics.map(
      ({ MetricName, Dimensions }: any) => `${MetricName} of ${Dimensions.map(({ Value }: any) => Value)}`,
    );
  }

  it("watch every function and rule of a large stack, ten to an alarm", async () => {
    const shards = shardsNamed(...Array.from({ length: 21 }, (_, n) => `s${n}`));
    const alarms = Object.values(ofType(await templateOf({ shards }), "AWS::CloudWatch::Alarm"));

    const summed = alarms.filter(({ Metrics }) => Metrics).map(watchedBy);
    expect(summed.map(({ length }) => length)).toEqual([10, 10, 3, 10, 10, 3, 10, 10, 1]);
    expect(new Set(summed.flat()).size).toBe(23 + 23 + 21);
    expect(new Set(alarms.map(({ AlarmName }) => AlarmName)).size).toBe(alarms.length);
  });

  it.each([
    { alarms: {}, actions: undefined },
    { alarms: { notifyWhenClear: true }, actions: [{ Ref: "AlarmTopic" }] },
  ])("say OK, as each new one would, only when asked: $alarms", async ({ alarms, actions }) => {
    const all = Object.values(ofType(await templateOf({ aws: { alarms } }), "AWS::CloudWatch::Alarm"));
    expect(all.map(({ OKActions }) => OKActions)).toEqual(Array(13).fill(actions));
  });

  it("are only the queues' without metrics", async () => {
    const alarms = ofType(await templateOf({ aws: { metrics: false } }), "AWS::CloudWatch::Alarm");
    expect(Object.values(alarms).map(({ Namespace }) => Namespace)).toEqual(["AWS/SQS", "AWS/SQS"]);
  });

  it("cover each trouble, and only a silent resync fires on missing data", async () => {
    const alarms = Object.values(ofType(await templateOf(), "AWS::CloudWatch::Alarm")).map(
      (alarm) =>
        `${alarm.AlarmName.replace("shardloop-prod-dev_", "")}: ${watchedBy(alarm).join(" + ")} ` +
        `${alarm.ComparisonOperator.replace("Threshold", "")} ${alarm.Threshold}, ${alarm.TreatMissingData}`,
    );
    expect(alarms).toEqual([
      "failing-objects: FailingObjects of shardloop-prod-dev GreaterThan 0, ignore",
      "deletion-budget: OverBudgetObjects of shardloop-prod-dev GreaterThan 0, ignore",
      "stalled-watch: StalledWatches of shardloop-prod-dev GreaterThan 0, ignore",
      "silent-forwarder: ForwarderSilent of shardloop-prod-dev GreaterThan 0, ignore",
      "forwarder-capacity: ForwarderCapacityUsed of shardloop-prod-dev GreaterThan 85, notBreaching",
      "silent-resync: ResyncRuns of shardloop-prod-dev LessThan 1, breaching",
      "failing-messages: FailingMessages of shardloop-prod-dev GreaterThan 0, notBreaching",
      "broken-rules: BrokenRules of shardloop-prod-dev GreaterThan 0, ignore",
      "function-errors: Errors of shardloop-prod-dev_reconcile_default + Errors of shardloop-prod-dev_resync + Errors of shardloop-prod-dev_forward GreaterThan 0, notBreaching",
      "function-throttles: Throttles of shardloop-prod-dev_reconcile_default + Throttles of shardloop-prod-dev_resync + Throttles of shardloop-prod-dev_forward GreaterThan 0, notBreaching",
      "failed-deliveries: FailedInvocations of shardloop-prod-dev,shardloop-prod-dev_shard_default GreaterThan 0, notBreaching",
      "dead-letters_default: ApproximateNumberOfMessagesVisible of shardloop-prod-dev_dead_default GreaterThan 0, notBreaching",
      "queue-age_default: ApproximateAgeOfOldestMessage of shardloop-prod-dev_shard_default GreaterThan 1200, notBreaching",
    ]);
  });

  it("each lead to an entry in the runbook, and may publish to the topic", async () => {
    const template = await templateOf({ shards: shardsNamed("x".repeat(63)) });
    const runbook = readFileSync(new URL("../../docs/runbook.md", import.meta.url), "utf8");
    const anchors = [...runbook.matchAll(/^## (.*)$/gm)].map(([, title]) =>
      title!.toLowerCase().replaceAll(" ", "-"),
    );
    const [{ Condition }] = template.Resources.AlarmTopicPolicy.Properties.PolicyDocument.Statement;
    const [, allowedPrefix] = /:alarm:(.*)\*$/.exec(Condition.ArnLike["aws:SourceArn"]["Fn::Sub"])!;
    for (const alarm of Object.values(ofType(template, "AWS::CloudWatch::Alarm"))) {
      expect(anchors).toContain(/runbook\.md#(\S+)/.exec(alarm.AlarmDescription)?.[1]);
      expect(alarm.AlarmName.slice(0, allowedPrefix!.length)).toBe(allowedPrefix);
      expect(alarm.AlarmActions).toEqual([{ Ref: "AlarmTopic" }]);
    }
  });

  it("go to a given topic, whose policy is left alone", async () => {
    const topicArn = "arn:aws:sns:eu-west-1:111122223333:on-call";
    const template = await templateOf({ aws: { alarms: { topicArn, emails: ["a@example.com"] } } });
    expect(Object.keys(template.Resources).filter((id) => id.includes("Topic"))).toEqual([]);
    expect(template.Resources.SilentResyncAlarm.Properties.AlarmActions).toEqual([topicArn]);
    expect(Object.values(ofType(template, "AWS::SNS::Subscription"))).toEqual([
      { TopicArn: topicArn, Protocol: "email", Endpoint: "a@example.com" },
    ]);
  });
});
