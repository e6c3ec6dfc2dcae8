import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { Namespace } from "../../../../src/api/index.ts";
import { systemClock } from "../../../../src/base/clock.ts";
import { type FoundCluster, readDiscovered, readPins } from "../../../../src/engine/index.ts";
import { connectKubeconfigText } from "../../../../src/kube/auth/kubeconfig.ts";
import { eksDiscovery } from "../../../../src/runtime/aws/fleet/discover.ts";
import { FEW_SOCKETS } from "../../../../src/runtime/aws/fleet/host.ts";
import { withinLimit } from "../../../../src/runtime/aws/fleet/resync.ts";
import { Roles } from "../../../../src/runtime/aws/fleet/roles.ts";
import { openStateDir } from "../../../../src/runtime/local/index.ts";
import type { Moto } from "../../../../src/sandbox/aws/moto.ts";
import { awsFailure } from "../../../../src/sandbox/aws/proxy.ts";
import { eventually } from "../../../fleet/support.ts";
import { runCli, spawnCli } from "../../../support/cli.ts";
import { FaultProxy } from "../../../support/fault-proxy.ts";
import { sharedMoto, sharedPlane } from "../../../support/servers.ts";
import { createEksCluster, refuseRole, roleIn, serveEksAt } from "./support.ts";

const MINUTE = 60_000;
const [A, B] = [roleIn("111111111111"), roleIn("222222222222")] as const;
const [EU, US] = ["eu-west-1", "us-east-2"] as const;
const tags = { shardloop: "prod" };
const discovery = { eks: { tags, regions: [EU, US], roleArns: [A, B] } };

let moto: Moto;
let all: readonly FoundCluster[];

const discover = (last: readonly FoundCluster[], clusters?: any[], signal?: AbortSignal) =>
  eksDiscovery({ discovery, clusters }, new Roles(systemClock, moto.options))(last, signal);
const namesOf = (found: readonly FoundCluster[]) =>
  found.map(({ name }) => name.replace(/-[0-9a-f]{8}$/, "-HASH"));

beforeAll(async () => {
  moto = await sharedMoto();
  await createEksCluster(moto, { name: "main", region: EU, roleArn: A }, tags);
  await createEksCluster(moto, { name: "main", region: US, roleArn: A }, tags);
  await createEksCluster(moto, { name: "main", region: EU, roleArn: B }, tags);
  await createEksCluster(moto, { name: "Pay_EU", region: EU, roleArn: B }, tags);
  await createEksCluster(
    moto,
    { name: "shop", region: US, roleArn: A },
    { ...tags, wave: "1", owner: "not a label" },
  );
  await createEksCluster(moto, { name: "test", region: US, roleArn: A }, { shardloop: "test" });
  ({ clusters: all } = await discover([]));
});

describe("discovery", () => {
  it("finds the tagged clusters of every account and region, and gives no two the same name", () => {
    expect(namesOf(all)).toEqual([
      "main-eu-west-1-HASH",
      "main-eu-west-1-HASH",
      "main-us-east-2-HASH",
      "pay-eu-eu-west-1-HASH",
      "shop",
    ]);
    expect(new Set(all.map(({ name }) => name)).size).toBe(5);
    expect(all.at(-1)).toEqual({
      name: "shop",
      labels: { ...tags, wave: "1" },
      eks: { name: "shop", region: US, roleArn: A },
    });
  });

  it("follows the pages of a list", async () => {
    const lists = new Map<string, string[]>();
    onTestFinished(
      moto.proxy.intercept(async ({ operation, caller, region }, next) => {
        if (!/^GET \/clusters(\?|$)/.test(operation)) return next();
        const key = `${caller} ${region}`;
        if (!operation.includes("nextToken")) lists.set(key, ((await next()).body as any).clusters);
        const [name, ...rest] = lists.get(key)!;
        lists.set(key, rest);
        return {
          status: 200,
          body: { clusters: name ? [name] : [], nextToken: rest.length ? "more" : null },
        };
      }),
    );
    expect(await discover([])).toEqual({ clusters: all });
  });

  it("leaves a name with the cluster that has it, and takes none that an entry has", async () => {
    const first = { ...all[2]!, name: "main" };
    const { clusters } = await discover([first], [{ name: "shop", context: "another" }]);

    expect(clusters).toContainEqual(first);
    expect(namesOf(clusters)).toContain("shop-us-east-2-HASH");
  });

  it.each([
    {
      when: "a role is refused",
      error: /AssumeRole on .*222222222222.*trust policy/,
      fail: () => refuseRole(moto, B),
    },
    {
      when: "a region cannot be listed",
      error: /^2 calls failed.*eks:ListClusters on eu-west-1 of 111111111111/,
      fail: () =>
        moto.proxy.intercept(({ region }, next) =>
          region === EU ? awsFailure(403, "AccessDeniedException") : next(),
        ),
    },
    {
      when: "a cluster cannot be described",
      error: /eks:DescribeCluster on the EKS cluster Pay_EU/,
      fail: () =>
        moto.proxy.intercept(({ operation }, next) =>
          operation.endsWith("Pay_EU") ? awsFailure(403, "AccessDeniedException") : next(),
        ),
    },
  ])("keeps that part of the last list when $when, and renews the rest", async ({ error, fail }) => {
    onTestFinished(fail());
    const gone = { name: "gone", eks: { name: "gone", region: US, roleArn: A } };

    expect(await discover([...all, gone])).toEqual({ clusters: all, error: expect.stringMatching(error) });
  });

  it("keeps the last list when time is up", async () => {
    expect(await discover(all, [], AbortSignal.abort())).toEqual({
      clusters: all,
      error: expect.stringContaining("out of time"),
    });
  });

  it("gives a name that may write to no cluster until it has looked everywhere", async () => {
    onTestFinished(refuseRole(moto, B));
    expect(namesOf((await discover([], [{ name: "shop" }])).clusters)).toContain("shop");
    expect(namesOf((await discover([], [{ name: "shop", mode: "apply" }])).clusters)).not.toContain("shop");
  });

  it("refuses more clusters than a stack serves", async () => {
    const listed = (length: number) => Array.from({ length }, (_, n) => ({ name: `c${n}` }));
    const found = async () => ({ clusters: all });

    expect(await withinLimit(found, listed(95))([])).toEqual({ clusters: all });
    await expect(withinLimit(found, listed(96))([])).rejects.toThrow(/101 clusters.*at most 100/);
  });
});

describe("a role's session", () => {
  it("is shared, is renewed by the wall clock before it ends, and outlasts a refusal only while it is valid", async () => {
    const clock = { at: 0, now: () => clock.at };
    const roles = new Roles(clock, moto.options);
    const keyAt = async (minutes: number, roleArn = A, region: string = EU) => {
      clock.at = minutes * MINUTE;
      const { credentials } = await roles.optionsFor({ region, roleArn });
      return (await (credentials as any)()).accessKeyId;
    };

    const [first, beside] = await Promise.all([keyAt(0), keyAt(0, A, US)]);
    expect([beside, await keyAt(44)]).toEqual([first, first]);
    const second = await keyAt(46);
    expect(second).not.toBe(first);

    onTestFinished(refuseRole(moto, A));
    expect(await keyAt(46 + 50)).toBe(second);
    await expect(keyAt(46 + 59)).rejects.toMatchObject({ code: "AWS_DENIED" });
    expect(await keyAt(46 + 59, B)).toMatch(/^ASIA/);
  });

  it("is asked for in the cluster's region if the caller's is in another partition", async () => {
    await new Roles(systemClock, moto.options).optionsFor({
      region: "cn-north-1",
      roleArn: A.replace("aws", "aws-cn"),
    });
    expect(moto.proxy.calls.at(-1)).toMatchObject({ operation: "AssumeRole", region: "cn-north-1" });
  });
});

it("opens no more connections to a cluster than its share of the descriptors", async () => {
  const plane = await sharedPlane();
  const front = await FaultProxy.start(plane);
  onTestFinished(() => front.stop());
  const text = readFileSync(front.kubeconfigFor(), "utf8");
  const cluster = await connectKubeconfigText(text, { sockets: FEW_SOCKETS });
  onTestFinished(() => cluster.close());

  await Promise.all(Array.from({ length: 20 }, () => cluster.get(Namespace, { name: "default" })));

  expect(front.connections).toBe(6);
});

it("lets a command and run reach listed and discovered EKS clusters, past one whose role is refused", async () => {
  const plane = await sharedPlane();
  const front = await FaultProxy.start(plane);
  onTestFinished(() => front.stop());
  front.inject(
    () => true,
    (_, pass, { headers }) => {
      // This plane has no EKS sign-in, which the end-to-end test covers.
      if (headers.authorization?.startsWith("Bearer k8s-aws-v1."))
        headers.authorization = `Bearer ${plane.tokenFor("admin")}`;
      pass();
    },
  );
  onTestFinished(serveEksAt(moto, front.server, plane.ca));
  onTestFinished(refuseRole(moto, B));
  const config = join(moto.directory, "eks-fleet.yaml");
  const clusters = [{ name: "refused", eks: { name: "main", region: EU, roleArn: B } }];
  const found = { eks: { tags: { wave: "1" }, regions: [US], roleArns: [A] } };
  writeFileSync(config, JSON.stringify({ clusters, discovery: found, handlers: { "resource-quota": {} } }));

  const { code, stdout } = await runCli(["plan", "--config", config, "-o", "json"], {
    env: moto.env,
    cwd: moto.directory,
  });

  expect(JSON.parse(stdout).clusters.map(({ name, error }: any) => [name, error])).toEqual([
    ["refused", expect.stringContaining("sts:AssumeRole")],
    ["shop", undefined],
  ]);
  expect(code).toBe(1);

  // `run` looks for itself, and keeps what one role finds though the other is refused.
  const partly = { eks: { ...found.eks, roleArns: [A, B] } };
  writeFileSync(
    config,
    JSON.stringify({ discovery: partly, mode: "observe", handlers: { "resource-quota": {} } }),
  );
  const stateDir = join(moto.directory, "eks-fleet-state");
  const run = spawnCli(["run", "--config", config, "--state-dir", stateDir], {
    env: moto.env,
    cwd: moto.directory,
  });
  onTestFinished(() => void run.child.kill("SIGKILL"));
  await eventually(() => run.stderr).toContain("discovery failed");
  const state = (await openStateDir(stateDir))!;
  onTestFinished(() => state.close());
  await eventually(async () => (await readPins(state.store)).map(({ name }) => name)).toEqual(["shop"]);
  expect((await readDiscovered(state.store))?.failure?.error).toContain("222222222222");
});
