import { join } from "node:path";
import { afterAll, describe, expect, it } from "vitest";
import { checkSize, stackTemplate } from "../../infra/template/index.ts";
import { install, ofType, removeDirectories, shardsNamed } from "./support.ts";

afterAll(removeDirectories);

const ROLE = "arn:aws:iam::111122223333:role/shardloop";
const eks = (name: string, more: object = {}) => ({ name, eks: { name, region: "eu-west-1", ...more } });
const many = (length: number, more: (n: number) => object = () => ({})) =>
  Array.from({ length }, (_, n) => eks(`c${n}`, more(n)));
const templateOf = async (config: object) => stackTemplate(await install(config));

function statementsOf(template: object, role: string, actions: RegExp) {
  const { Statement } = ofType(template, "AWS::IAM::Role")[role].Policies[0].PolicyDocument;
  return Statement.filter(({ Action }: any) => actions.test(String(Action))).map(
    ({ Action, Resource, Condition }: any) => [
      String(Action),
      [Resource].flat().map((arn) => arn["Fn::Sub"]?.replace(/^.*?eks:|\$\{AWS::AccountId\}/g, "") ?? arn),
      ...(Condition ? [Condition.StringEquals] : []),
    ],
  );
}

describe("a fleet's stack", () => {
  it("adds to a single stack only one alarm, and access entries where CloudFormation can make them", async () => {
    const clusters = [
      eks("prod"),
      eks("near"),
      eks("far", { region: "us-east-1" }),
      eks("theirs", { roleArn: ROLE }),
    ];
    const [single, fleet] = await Promise.all([templateOf({}), templateOf({ clusters })]);

    const changed = Object.entries(fleet.Resources).filter(
      ([id, resource]) => JSON.stringify(resource) !== JSON.stringify(single.Resources[id]),
    );
    expect(
      changed.map(([id, { Properties }]) =>
        `${id.replace(/X\w{12}$/, "")} ${Properties.ClusterName ?? ""}`.trim(),
      ),
    ).toEqual([
      ...["ReconcileDefault", "Resync", "Forward"].flatMap((id) => [`${id}Role`, `${id}AccessEntry near`]),
      "UnhealthyClustersAlarm",
    ]);
    expect(Object.keys(fleet.Resources)).toEqual(expect.arrayContaining(Object.keys(single.Resources)));
  });

  it("lets every function reach the clusters, and only resync list them", async () => {
    const clusters = [eks("near"), eks("theirs", { roleArn: ROLE })];
    const template = await templateOf({
      clusters,
      discovery: { eks: { tags: { a: "b" }, regions: ["us-east-1"] } },
    });
    const describing = ["eks:DescribeCluster", ["eu-west-1::cluster/near", "us-east-1::cluster/*"]];
    const assuming = ["sts:AssumeRole", [ROLE]];
    const listing = ["eks:ListClusters", ["*"], { "aws:RequestedRegion": ["us-east-1"] }];

    expect(statementsOf(template, "ForwardRole", /^(eks|sts|secrets)/)).toEqual([describing, assuming]);
    expect(statementsOf(template, "ResyncRole", /^(eks|sts|secrets)/)).toEqual([
      describing,
      listing,
      assuming,
    ]);
  });

  it("names the roles of a hundred accounts within IAM's limit, and no other account's", async () => {
    const account = (n: number) => String(111122223000 + n);
    const clusters = many(100, (n) => ({ roleArn: `arn:aws:iam::${account(n)}:role/shardloop` }));

    expect(statementsOf(await templateOf({ clusters }), "ResyncRole", /^sts/)).toEqual([
      [
        "sts:AssumeRole",
        ["arn:aws:iam::*:role/shardloop"],
        { "aws:ResourceAccount": clusters.map((_, n) => account(n)) },
      ],
    ]);
  });

  it("grants a handler's IAM for each cluster that it runs on, and its writes only where it applies", async () => {
    const template = await templateOf({
      clusters: [
        { ...eks("eu"), labels: { wave: "1" } },
        { ...eks("us"), labels: { wave: "1" }, mode: "observe" },
        eks("later"),
        { name: "found", mode: "apply" },
      ],
      discovery: { eks: { tags: { a: "b" }, regions: ["us-east-1"] } },
      limits: { handlers: { "per-cluster": { clusterSelector: "wave=1" } } },
      handlers: { [join(import.meta.dirname, "fixtures", "per-cluster.ts")]: {} },
    });
    const files = (...names: string[]) => names.map((name) => `arn:aws:s3:::${name}-files/*`);

    expect(statementsOf(template, "ReconcileDefaultRole", /^s3/)).toEqual([
      ["s3:GetObject", files("eu", "us", "found", "*")],
      ["s3:PutObject", files("eu", "found")],
    ]);
  });

  it("lets the forwarder's pods read the clusters by their role", async () => {
    const template = await templateOf({ clusters: [eks("prod")], forwarder: { runIn: "cluster" } });

    expect(statementsOf(template, "ForwarderRole", /^eks/)).toEqual([
      ["eks:DescribeCluster", ["eu-west-1::cluster/prod"]],
    ]);
    expect(ofType(template, "AWS::EKS::AccessEntry").ForwarderAccessEntry.KubernetesGroups).toEqual([
      "shardloop-prod-dev:read",
    ]);
  });

  it.each([
    { clusters: [{ name: "a", inCluster: true }], error: /cluster a is inCluster.*Give it eks/ },
    {
      clusters: [{ name: "a", kubeconfig: "a.yaml" }],
      error: /cluster a has only a kubeconfig.*aws.kubeconfigSecret/,
    },
    {
      clusters: [{ name: "a", context: "a" }],
      error: /cluster a has a context.*name it in aws.kubeconfigSecret/,
    },
    { clusters: [eks("a", { region: "cn-north-1" })], error: /cn-north-1 is outside the partition aws/ },
    { clusters: many(101), error: /101 clusters.*at most 100/ },
    { clusters: many(100, (n) => ({ roleArn: `${ROLE}-${n}` })), error: /IAM allows 10240. Give the roles/ },
    {
      clusters: many(100),
      shards: shardsNamed("a", "b", "c"),
      error: /500 access entries.*give the clusters a roleArn/,
    },
  ])("is refused with $error", async ({ error, ...config }) => {
    const installation = await install(config);
    expect(() => checkSize(stackTemplate(installation), installation)).toThrow(error);
  });
});
