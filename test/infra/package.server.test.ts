// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the variables of osls and IAM
import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { unzipSync } from "fflate";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { bundleFunction, zipBundle } from "../../infra/bundle.ts";
import { loadInstallation } from "../../infra/installation.ts";
import { type PackagedStack, packageStack } from "../../infra/package.ts";
import { alarmResources } from "../../infra/template/alarms.ts";
import { checkSize, makeRoom } from "../../infra/template/index.ts";
import { openAws } from "../../src/runtime/aws/open.ts";
import type { Moto } from "../../src/sandbox/aws/moto.ts";
import { cfnLint, node24 } from "../../src/sandbox/aws/programs.ts";
import { findProgram } from "../../src/testing/programs/find.ts";
import { kibLoadedAtStart } from "../support/bundle-size.ts";
import { OSLS_ENV, projectRoot } from "../support/cli.ts";
import { sharedMoto } from "../support/servers.ts";
import {
  archiver,
  BOUNDARY,
  install,
  KEY,
  newDirectory,
  ofType,
  removeDirectories,
  shardsNamed,
  VPC,
  writeConfig,
} from "./support.ts";

afterAll(removeDirectories);

const run = promisify(execFile);

/** Each of these would be replaced by osls or CloudFormation, or break out of a string, if it were not text. */
const TRICKY_TEXT = '${env:HOME} `${x}` "\\ </script> \u2028';
const HOME_FOLDER = "arn:aws:s3:::archive/${aws:username}/*";

const STAGE = "Blue-Green";

const everything = {
  cluster: { name: `9-${"long-".repeat(12)}x` },
  limits: { reconcileTimeout: "10m" },
  shards: [
    { name: "a-b", selector: "s=1", concurrency: 1 },
    { name: "ab", selector: "s=2", concurrency: 1000 },
    { name: `a${"-".repeat(61)}b` },
  ],
  handlers: { "./archiver.ts": { note: TRICKY_TEXT, buckets: [HOME_FOLDER] } },
  aws: {
    eks: { name: "Prod_EU" },
    vpc: VPC,
    kmsKeyArn: KEY,
    permissionsBoundary: BOUNDARY,
    logRetentionDays: 7,
    dashboard: true,
    alarms: { emails: ["on-call@example.com"] },
    tags: { team: "platform" },
  },
  forwarder: { runIn: "cluster" },
};

/** Deploys the repository's config to moto, from a user's project that extends the repository's serverless.yml. */
async function deployStarter(): Promise<PackagedStack> {
  const cwd = newDirectory();
  copyFileSync(join(projectRoot, "shardloop.yaml"), join(cwd, "shardloop.yaml"));
  const extension = "resources: { extensions: { Table: { Properties: { TableClass: STANDARD } } } }\n";
  writeFileSync(
    join(cwd, "serverless.yml"),
    readFileSync(join(projectRoot, "serverless.yml"), "utf8") + extension,
  );
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(projectRoot, join(cwd, "node_modules", "shardloop"));
  moto = await sharedMoto();
  const env = {
    PATH: process.env.PATH,
    HOME: cwd,
    ...OSLS_ENV,
    ...moto.env,
    AWS_ENDPOINT_URL: moto.direct,
    SLS_AWS_MONITORING_FREQUENCY: "100",
  };
  await run(join(projectRoot, "node_modules", ".bin", "osls"), ["deploy", "--stage", STAGE], { cwd, env });
  return {
    templatePath: join(cwd, ".serverless", "cloudformation-template-update-stack.json"),
    zipPath: (kind) => join(cwd, ".serverless", `${kind}.zip`),
  };
}

function packageEverything(): Promise<PackagedStack> {
  const project = newDirectory();
  copyFileSync(archiver, join(project, "archiver.ts"));
  const config = writeConfig(everything, project);
  return packageStack({ config, outDir: newDirectory(), stage: STAGE, region: "eu-west-1" });
}

function codeOf(files: Readonly<Record<string, Uint8Array>>): string {
  return Buffer.concat(Object.values(files)).toString();
}

let moto: Moto;
let stacks: PackagedStack[];
let starter: any;
let odd: any;

beforeAll(async () => {
  stacks = await Promise.all([deployStarter(), packageEverything()]);
  [starter, odd] = stacks.map(({ templatePath }) => JSON.parse(readFileSync(templatePath, "utf8")));
});

it("deploys with plain osls, under the names that the commands look for", async () => {
  const stack = await openAws({ clusterName: "default" }, { ...moto.options, stage: STAGE });
  try {
    expect(await stack.queues.depth("shard2")).toEqual({ backlog: 0, deadLetters: 0 });
    expect(await stack.store.list("control")).toMatchObject({ items: [] });
  } finally {
    stack.close();
  }
});

describe("the packaged template", () => {
  it("passes cfn-lint without a warning", async () => {
    const args = ["--regions", "eu-west-1", "--template", ...stacks.map(({ templatePath }) => templatePath)];
    const result = await run(process.env.TEST_CFN_LINT || (await findProgram(cfnLint)), args).catch(
      (error) => error,
    );
    expect(result).toEqual({ stdout: "", stderr: "" });
  });

  it("shares no name with another cluster's stack of the same stage, and repeats none", () => {
    const keys = [
      "Name",
      "QueueName",
      "FunctionName",
      "RoleName",
      "TableName",
      "TopicName",
      "AlarmName",
      "LogGroupName",
    ];
    const names = [starter, odd].flatMap(({ Resources, Outputs }) => [
      ...Object.values<any>(Outputs).map(({ Export }) => `export ${Export.Name}`),
      ...Object.values<any>(Resources).flatMap(({ Type, Properties }) =>
        keys.filter((key) => typeof Properties[key] === "string").map((key) => `${Type} ${Properties[key]}`),
      ),
      Resources.ResyncLambdaFunction.Properties.Code.S3Key.split("/")[0],
    ]);
    expect(names.length).toBeGreaterThan(70);
    expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
  });

  it("feeds each worker from its own queue, within Lambda's rules", () => {
    const sources = Object.values(ofType(odd, "AWS::Lambda::EventSourceMapping"));
    // The second asks for 1,000, which is more than limits.requestsPerSecond.
    expect(sources.map(({ ScalingConfig }) => ScalingConfig.MaximumConcurrency)).toEqual([2, 500, 10]);
    for (const source of sources) {
      const [queueId] = source.EventSourceArn["Fn::GetAtt"];
      const worker = odd.Resources[source.FunctionName["Fn::GetAtt"][0]].Properties;
      expect(source.FunctionResponseTypes).toEqual(["ReportBatchItemFailures"]);
      expect(worker).toMatchObject({
        RecursiveLoop: "Allow",
        Runtime: "nodejs24.x",
        Architectures: ["arm64"],
      });
      expect(worker.Environment.Variables.SHARDLOOP_QUEUE_URL).toEqual({ Ref: queueId });
      expect(worker.Timeout).toBeGreaterThan(600);
      expect(odd.Resources[queueId].Properties.VisibilityTimeout).toBe(6 * worker.Timeout);
    }
  });

  it("updates no function before every rule and its own access entry exist", () => {
    const rules = ["ShardShard1Rule", "ShardShard2Rule", "ShardDefaultRule"];
    for (const id of ["ReconcileShard1", "Resync", "Forward"]) {
      expect(starter.Resources[`${id}LambdaFunction`].DependsOn).toEqual(
        expect.arrayContaining([...rules, "Table", `${id}AccessEntry`]),
      );
    }
  });

  it("schedules the forwarder only when it runs in Lambda", () => {
    const scheduled = (template: any) =>
      Object.values(ofType(template, "AWS::Events::Rule"))
        .filter((rule) => rule.ScheduleExpression === "rate(1 minute)")
        .map((rule) => rule.Targets[0].Arn["Fn::GetAtt"][0]);
    expect(scheduled(starter)).toEqual(["ResyncLambdaFunction", "ForwardLambdaFunction"]);
    expect(scheduled(odd)).toEqual(["ResyncLambdaFunction"]);
  });

  it("puts every function in the VPC, and keeps and encrypts its logs as configured", () => {
    const VpcConfig = { SubnetIds: VPC.subnetIds, SecurityGroupIds: VPC.securityGroupIds };
    const logs = { RetentionInDays: 7, KmsKeyId: KEY };
    expect(Object.values(ofType(odd, "AWS::Lambda::Function"))).toMatchObject(Array(4).fill({ VpcConfig }));
    expect(Object.values(ofType(odd, "AWS::Logs::LogGroup"))).toMatchObject(Array(4).fill(logs));
  });

  it("keeps a handler's IAM variable, and takes the extensions of serverless.yml", () => {
    expect(JSON.stringify(odd.Resources.ReconcileAbRole)).toContain(`"Resource":["${HOME_FOLDER}"]`);
    expect(starter.Resources.Table.Properties.TableClass).toBe("STANDARD");
  });

  it("says how many shards fit in a stack", async () => {
    // The starter's template, grown by copies of its first shard.
    const grown = async (shards: number) => {
      const Resources = { ...starter.Resources };
      const names = Array.from({ length: shards - 3 }, (_, index) => `shard1${index}`);
      for (const id of Object.keys(starter.Resources).filter((key) => key.includes("Shard1"))) {
        for (const name of names) Resources[id.replaceAll("Shard1", name.replace("s", "S"))] = {};
      }
      const installation = await install({ shards: shardsNamed("shard1", "shard2", "default", ...names) });
      Object.assign(Resources, alarmResources(installation));
      const warning = makeRoom({ Resources, Outputs: {} }, installation);
      checkSize({ Resources, Outputs: {} }, installation);
      return warning;
    };
    expect(await grown(38)).toBeUndefined();
    expect(await grown(39)).toMatch(/these alarms are left out: shardloop-prod-dev_failed-deliveries_4, /);
    await expect(grown(40)).rejects.toThrow(/40 shards make 50\d resources.*at most 39 shards/);
    await expect(grown(256)).rejects.toThrow("at most 39 shards");
  });
});

describe("a bundle", () => {
  it("holds the listed handlers and no others", () => {
    const [ofStarter, ofOdd] = stacks.map((stack) =>
      codeOf(unzipSync(readFileSync(stack.zipPath("reconcile")))),
    );
    const marks = ["flagger.app", "the archiver is done", "flink.apache.org", "quota.openshift.io"];
    expect(marks.filter((mark) => ofStarter!.includes(mark))).toEqual(["flagger.app"]);
    expect(marks.filter((mark) => ofOdd!.includes(mark))).toEqual(["the archiver is done"]);
  });

  it("loads on Node 24 with nothing beside it", async () => {
    const cwd = newDirectory();
    for (const [name, bytes] of Object.entries(unzipSync(readFileSync(stacks[1]!.zipPath("resync"))))) {
      writeFileSync(join(cwd, name), bytes);
    }
    const env = { ...process.env, ...odd.Resources.ResyncLambdaFunction.Properties.Environment.Variables };
    const script = "import('./index.mjs').then(({ handler }) => console.log(typeof handler))";
    expect((await run(await findProgram(node24), ["-e", script], { cwd, env })).stdout).toBe("function\n");
  });

  it.each([true, false])("knows that aws.metrics is %s", async (metrics) => {
    const code = codeOf(await bundleFunction(await install({ aws: { metrics } }), "forward"));
    expect(code.includes('"aws":{"metrics":false}')).toBe(!metrics);
  });

  it("has kubeconfig support only when a secret is configured", async () => {
    const withSecret = await bundleFunction(await install({ aws: { kubeconfigSecret: "prod" } }), "resync");
    expect(codeOf(withSecret)).toContain("current-context");
    expect(codeOf(unzipSync(readFileSync(stacks[0]!.zipPath("resync"))))).not.toContain("current-context");
  });

  it("has none of a fleet's code without clusters", () => {
    for (const kind of ["reconcile", "resync", "forward"] as const) {
      const code = codeOf(unzipSync(readFileSync(stacks[0]!.zipPath(kind))));
      expect(code).not.toMatch(/CLUSTER_DOWN|UnhealthyClusters|trust policy must admit/);
    }
  });

  it("of reconcile loads under 900 KiB at its start, with every built-in handler and kubeconfig support", async () => {
    const rules = [{ name: "all", selector: "pool=a", tolerations: [{ key: "pool", operator: "Exists" }] }];
    const handlers = {
      "hpa-cleanup": {},
      "resource-quota": {},
      "cluster-quota": {},
      "flink-status": {},
      placement: { rules },
    };
    const bundle = await bundleFunction(
      await install({ handlers, aws: { kubeconfigSecret: "prod" } }),
      "reconcile",
    );
    expect(kibLoadedAtStart(bundle)).toBeLessThan(900);
  });

  it("holds undici only if a handler uses it", async () => {
    const directory = newDirectory();
    symlinkSync(join(projectRoot, "node_modules"), join(directory, "node_modules"));
    writeFileSync(
      join(directory, "poster.ts"),
      `import { ConfigMap, defineHandler } from "shardloop";
       import { request } from "undici";
       export default defineHandler({ name: "poster", for: ConfigMap, reconcile: () => ({ state: request.name }) });`,
    );
    const installation = await loadInstallation(writeConfig({ handlers: { "./poster.ts": {} } }, directory));
    const mark = "UND_ERR_SOCKET";
    expect(codeOf(await bundleFunction(installation, "reconcile"))).toContain(mark);
    expect(codeOf(unzipSync(readFileSync(stacks[0]!.zipPath("reconcile"))))).not.toContain(mark);
  });

  it("zips to the same bytes on any day", () => {
    const zipOn = (day: string) => {
      vi.setSystemTime(day);
      return zipBundle({ "index.mjs": new Uint8Array(1) });
    };
    onTestFinished(() => void vi.useRealTimers());
    expect(zipOn("2030-01-01")).toEqual(zipOn("2031-02-03"));
  });
});

it("reports a mistake in the config as its place and remedy, without a stack trace", async () => {
  const config = writeConfig({ aws: { stag: "prod" } });
  const error = await packageStack({ config, outDir: newDirectory() }).catch((thrown) => thrown);
  expect(error.message).toMatch(/^\S*shardloop\.yaml:1:\d+.*aws\.stag.*"stage"\?$/);
});
