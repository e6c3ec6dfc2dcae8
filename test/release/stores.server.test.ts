import { afterAll, beforeAll, describe, expect, it, onTestFailed } from "vitest";
import { FORWARDING } from "../../src/runtime/aws/host/forward.ts";
import type { EksStandIn } from "../../src/sandbox/aws/eks.ts";
import type { Moto } from "../../src/sandbox/aws/moto.ts";
import type { LocalStack } from "../../src/sandbox/aws/stack.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { deployHarshly } from "../support/lambda/index.ts";
import { sharedEks, sharedMoto, sharedPlane } from "../support/servers.ts";
import { releases } from "./checkout.ts";
import { add, addShape, expectKept, type Facts } from "./facts.ts";
import { Installation, until } from "./installation.ts";
import { checkpointInTable, loadStateDirectory, loadTableAndQueues } from "./recorded.ts";
import { functionOf, packageIn } from "./stack.ts";
import { addCloudWatchMetrics, addLogFields, addPrometheusMetrics, jsonLines } from "./telemetry.ts";
import { templateFacts } from "./template.ts";

let moto: Moto;
let eks: EksStandIn;
let plane: ControlPlane;

beforeAll(async () => {
  [moto, eks, plane] = await Promise.all([sharedMoto(), sharedEks(), sharedPlane()]);
});

/** The fields whose values scripts compare. */
const CODES = ["code", "outcome", "state", "verb", "heldBy", "mode"];

/** Runs a command, and notes its exit code and the shape of its JSON. */
async function observe(facts: Facts, at: Installation, line: string): Promise<any> {
  const { code, json } = await at.ask(line);
  const name = line.replace(/ ConfigMap\/\S+/, " OBJECT");
  add(facts, name, `exits ${code}`);
  addShape(facts, name, json, CODES);
  return json;
}

function untilMarked(at: Installation, ...names: string[]): Promise<unknown> {
  return until(`${names} are marked`, async () => {
    const marked = await at.marked();
    return names.every((name) => marked.includes(name));
  });
}

interface Upgrade {
  installation(): Installation;
  startEngine(): unknown;
  /** Whether the new engine has reconciled the object, with this outcome. */
  ended(handler: string, name: string, outcome: string): Promise<boolean>;
}

/** One upgrade's story, so each test builds on those before it. record-stores.ts tells how it began. */
function worksOnTheStore(facts: Facts, { installation, startEngine, ended }: Upgrade): void {
  let at: Installation;

  it.sequential("shows what the release left in it", async () => {
    at = installation();
    const lines = ["status", `explain ${at.ref("waiter")}`];
    const [status, waiter] = await Promise.all(lines.map((line) => observe(facts, at, line)));

    expect(status).toMatchObject({
      budget: { spent: 1 },
      unsharded: { count: 1 },
      failures: { count: 1, examples: [{ object: { name: "broken" } }] },
    });
    const paused = status.handlers.filter(({ paused }: any) => paused);
    expect(paused).toMatchObject([
      { name: "paused", paused: { reason: "maintenance" } },
      { name: "retired" },
    ]);
    expect(status.shards[1]).toMatchObject({ name: "main", held: 3, deadLetters: 0 });
    expect(status.shards[1].backlog).toBeGreaterThan(0);
    const forSlot = { code: "waiting-for-slot", message: expect.stringContaining(at.ref("holder")) };
    expect(waiter.accounts[0].findings).toContainEqual(expect.objectContaining(forSlot));
  });

  it.sequential("carries out the queued request and the timer, under the release's RBAC", async () => {
    expect(await at.marked()).toEqual([]);
    await startEngine();
    await untilMarked(at, "due", "queued");
  });

  it.sequential("holds what waits for the slot, for a pause or for later", async () => {
    await until("the waiter is held again", () => ended("chores", "waiter", "waiting-for-slot"));
    await until("the pause holds again", () => ended("paused", "paused", "paused"));
    expect((await at.marked()).filter((name) => name !== "interrupted")).toEqual(["due", "queued"]);
  });

  it.sequential("passes the slot on when its holder is done", async () => {
    await at.setChore("holder", { chore: "none" });
    await observe(facts, at, `reconcile ${at.ref("holder")}`);
    await untilMarked(at, "waiter");
  });

  it.sequential("lifts the pause at resume, and leaves the released handler paused", async () => {
    const { resumed, pauses } = await observe(facts, at, "resume");
    expect([resumed, Object.keys(pauses)]).toEqual([["paused"], ["retired"]]);
    await untilMarked(at, "paused");
    expect((await at.marked()).filter((name) => ["retired", "not-due"].includes(name))).toEqual([]);
  });

  it.sequential("restores the saved manifest", async () => {
    await observe(facts, at, `restore ${at.ref("deleted")}`);
    const restored = (await at.configMaps()).find(({ metadata }) => metadata.name === "deleted");
    expect(restored.data).toEqual({ recipe: "crème brûlée" });
  });
}

/** New objects whose reconciles log and count every kind of thing. */
async function makeNews(at: Installation, records: () => any[]): Promise<void> {
  const chores = { mark: {}, "mark-later": { minutes: "60" }, keep: {}, fail: {} };
  for (const [chore, data] of Object.entries(chores)) await at.setChore(`new-${chore}`, { chore, ...data });
  await at.setChore("new-paused", { chore: "mark" }, { handler: "retired" });
  for (const chore of [...Object.keys(chores), "paused"]) {
    await until(`${chore} is logged`, () =>
      records().some(({ object, level }) => object === at.ref(`new-${chore}`) && level !== "debug"),
    );
  }
}

describe.concurrent.each(releases)("the state directory of %s", (release) => {
  const facts: Facts = {};
  let at: Installation;
  let engine: Awaited<ReturnType<Installation["startEngine"]>>;
  const records = () => jsonLines(engine.printed.stderr);
  const get = (path: string) => fetch(new URL(path, records().find(({ metrics }) => metrics).metrics));
  const scrape = async () => (await get("/metrics")).text();

  beforeAll(async () => {
    at = new Installation(plane, release, "local");
    await loadStateDirectory(at);
  });
  afterAll(() => void engine?.child.kill("SIGKILL"));

  it.sequential("gives the commands that only read what they had", async () => {
    const explains = ["deleter", "broken", "not-due", "kept"].map((name) => `explain ${at.ref(name)}`);
    const lines = [
      "plan --exit-code",
      "restore",
      ...explains,
      "doctor",
      `restore ${at.ref("deleted")} --dry-run`,
    ];
    const [plan, { deleted }, deleter] = await Promise.all(lines.map((line) => observe(facts, at, line)));
    expect(plan.summary).toMatchObject({ now: 6, later: 1, kept: 1, failures: 1 });
    expect(deleted).toMatchObject([{ object: { name: "deleted" }, reason: "nothing uses it" }]);
    expect(deleter.accounts[0].history.at(-1)).toMatchObject({ outcome: "applied" });
  });

  worksOnTheStore(facts, {
    installation: () => at,
    async startEngine() {
      engine = await at.startEngine("--metrics-addr", "127.0.0.1:0", "--log-level", "debug");
    },
    ended: async (handler, _, outcome) =>
      new RegExp(`controller="${handler}".*outcome="${outcome}".* [1-9]`).test(await scrape()),
  });

  // The forwarder may have asked for these objects too, so their marks alone prove less than on AWS.
  it.sequential.each([
    { name: "due", cause: "timer" },
    { name: "queued", cause: "manual" },
  ])("wrote to $name for the stored cause", async ({ name, cause }) => {
    const { json } = await at.ask(`explain ${at.ref(name)}`);
    expect(json.accounts[0].history.find(({ outcome }: any) => outcome === "applied").causes).toContain(
      cause,
    );
  });

  it.sequential("finishes the reconcile that a crash cut short", () => untilMarked(at, "interrupted"));

  it.sequential("keeps the JSON, exit codes, routes, metrics and log fields", async () => {
    await makeNews(at, records);
    await until("the watches are reported", async () =>
      (await scrape()).includes("contact_timestamp_seconds{"),
    );
    addPrometheusMetrics(facts, await scrape());
    for (const path of ["/healthz", "/livez", "/readyz", "/metrics"]) {
      add(facts, `GET ${path}`, `answers ${(await get(path)).status}`);
    }
    await at.setChore("broken", { chore: "none" });
    await at.setChore("new-fail", { chore: "none" });
    await at.setChore("in-use", { chore: "keep" }, { handler: "paused" });
    const lines = ["plan --exit-code", "redrive", "pause retired", "release paused --dry-run"];
    await Promise.all(lines.map((line) => observe(facts, at, line)));
    await observe(facts, at, "release paused --yes");

    engine.child.kill("SIGTERM");
    add(facts, "run", `exits ${(await engine.exited).code} at SIGTERM`);
    addLogFields(facts, "log", records());
    await at.setChore("endless", { chore: "hang" });
    engine = await at.startEngine();
    await until("it hangs", () => engine.printed.stderr.includes("hanging"));
    engine.child.kill("SIGTERM");
    await until("it is stopping", () => engine.printed.stderr.includes("signal again"));
    engine.child.kill("SIGINT");
    add(facts, "run", `exits ${(await engine.exited).code} at a second signal, SIGINT`);
    expectKept("local", facts, [release]);
  });
});

describe.concurrent.each(releases)("the table and queues of %s", (release) => {
  const facts: Facts = {};
  let at: Installation;
  let templatePath: string;
  let stack: LocalStack;
  let loadedAt: number;

  beforeAll(async () => {
    at = new Installation(plane, release, "aws", moto.env);
    templatePath = await packageIn(at.cwd);
    stack = await deployHarshly({ moto, templatePath });
    eks.serve(plane, stack);
    await loadTableAndQueues(at, moto);
    loadedAt = Date.now();
  });
  afterAll(() => stack?.stop());

  it.sequential("belong to a template with the same logical IDs, names and outputs", () => {
    expectKept("template", templateFacts(templatePath), [release]);
  });

  worksOnTheStore(facts, {
    installation: () => at,
    startEngine: () => stack.startPolling(),
    async ended(handler, name, outcome) {
      const { last } = await checkpointInTable(at, moto, handler, name);
      return last.at >= loadedAt && last.outcome === outcome;
    },
  });

  it.sequential("keeps the JSON, the functions' results, the metrics and the log fields", async () => {
    const [worker, resync, forward] = ["ReconcileMain", "Resync", "Forward"].map((id) =>
      functionOf(stack, id),
    );
    onTestFailed(() => console.error(stack.functions.flatMap(({ lines }) => lines.slice(-20)).join("\n")));
    await plane.apply(new URL("../../examples/crds/clusterresourcequotas.yaml", import.meta.url));
    const spec = { selector: { labels: { matchLabels: { team: "none" } } }, quota: { hard: { pods: "1" } } };
    await plane.apply({
      apiVersion: "quota.openshift.io/v1",
      kind: "ClusterResourceQuota",
      metadata: { name: "team" },
      spec,
    });
    addShape(facts, "resync", (await resync!.invoke({})).result);
    // As the schedule would, since an invocation gives up when the emulator is slow to answer.
    let invoked = 0;
    await until("the forwarder runs", () => {
      if (invoked === forward!.invocations.length) {
        invoked++;
        void forward!.invoke({});
      }
      return forward!.records.some(({ msg }) => msg === FORWARDING);
    });
    await makeNews(at, () => worker!.records);
    for (const metric of ["ForwarderCapacityUsed", "ClusterQuotasOverLimit"]) {
      await until(`${metric} is written`, () =>
        stack.functions.some(({ lines }) => lines.join().includes(metric)),
      );
    }
    addShape(facts, "forward", (await forward!.invoke({})).result, CODES);
    addShape(
      facts,
      "resync by hand",
      (await resync!.invoke({ action: "resync", handler: "retired" })).result,
    );
    addShape(facts, "doctor", (await worker!.invoke({ action: "doctor" })).result);
    addShape(facts, "reconcile", worker!.invocations[0]!.result);

    for (const [name, { records }] of Object.entries({
      worker: worker!,
      resync: resync!,
      forward: forward!,
    })) {
      addLogFields(facts, `${name} log`, records);
      addCloudWatchMetrics(facts, records);
    }
    expectKept("aws", facts, [release]);
  });
});
