import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import type { ControlPlane } from "../../src/testing/control-plane.ts";
import { HOSTILE, HOSTILE_ESCAPED } from "../support/hostile-text.ts";
import { sharedPlane } from "../support/servers.ts";
import { AS_TERMINAL, aProject, CHORES, importsIn, LOG_IMPORTS, thrownIn } from "./project.ts";

let plane: ControlPlane;
beforeAll(async () => {
  plane = await sharedPlane();
});

const shards = [
  { name: "a", selector: "shard=a" },
  { name: "rest", selector: "!shard" },
];

/** A kubeconfig for a port on which nothing listens. */
function unreachable(): string {
  const path = join(plane.directory, "unreachable.yaml");
  writeFileSync(path, readFileSync(plane.kubeconfig, "utf8").replace(plane.server, "https://127.0.0.1:1"));
  return path;
}

describe("plan", () => {
  it("shows every kind of outcome with its reason, exits 1 for a failure, and leaves nothing behind", async () => {
    const project = await aProject(plane, { shards, limits: { deletesPerHour: 1 } });
    await project.chore("a", "mark", { text: "abc", mark: "old" });
    await project.chore("b", "keep", { text: HOSTILE });
    await project.chore("c", "fail", { text: "boom" });
    await project.chore("d", "secret", { text: "hunter2" });
    await project.chore("e", "delete", {});
    await project.chore("f", "later", {});
    await project.chore("g", "mark", {}, { shard: "typo" });
    await Promise.all([project.service("e"), project.service("f")]);

    const { code, stdout } = await project.cli(["plan", "--exit-code"]);

    expect(stdout.replaceAll(project.namespace, "ns").replace(/in 59m\d*s?/, "in 1h")).toBe(`Kept
  = ConfigMap/ns/b  (chores)
      ${HOSTILE_ESCAPED}

Figures
  ConfigMap/ns/a  (chores)
      text_length  3

Changes now
  ~ patch ConfigMap/ns/a  (chores)
      it has no mark
      ~ data.mark: "old" -> "done"
  + create Secret/ns/d  (chores, for ConfigMap/ns/d)
      it needs a password
      + data.password: (hidden)
  - delete Service/ns/e  (chores, for ConfigMap/ns/e)
      nothing uses it

Changes after a wait
  - delete Service/ns/f in 1h  (chores, for ConfigMap/ns/f)
      nothing uses it

Warnings
  ! ConfigMap/ns/b  (chores)
      look at this
  ! ConfigMap/ns/g  (chores)
      no shard matches it, so it is never reconciled. Relabel it, or add a catch-all shard
  ! The budget has room for 1 of the 2 deletions. The rest wait, unless you raise limits.deletesPerHour.  (chores)

Failures
  x ConfigMap/ns/c  (chores)
      ${thrownIn(project.cwd)}: boom

Plan: 3 changes now, 1 after a wait, 1 kept, 3 warnings, 1 failure. Checked 7 objects.
`);
    expect(code).toBe(1);
    expect(readdirSync(project.cwd)).toEqual(["shardloop.yaml"]);
    expect(await project.markOf("a")).toBe("old");
  });

  it("exits 3 for changes only when asked, and puts no Secret in its JSON", async () => {
    const project = await aProject(plane, { mode: "observe" });
    await project.chore("a", "secret", { text: "hunter2" });
    const ref = { group: "", namespace: project.namespace, name: "a" };

    const [report, asked] = await Promise.all([project.json(["plan"]), project.cli(["plan", "--exit-code"])]);

    expect(asked).toMatchObject({ code: 3, stdout: expect.stringContaining("[observe mode: not written]") });
    expect(report).toEqual({
      changes: [
        {
          handler: "chores",
          for: { ...ref, kind: "ConfigMap" },
          shard: "default",
          verb: "create",
          object: { ...ref, kind: "Secret" },
          reason: "it needs a password",
          heldBy: "observe",
          needsSlot: false,
          fields: [{ path: "data.password", change: "add" }],
        },
      ],
      notes: [],
      gauges: [],
      summary: { objects: 1, now: 1, later: 0, kept: 0, warnings: 0, failures: 0 },
    });
  });

  it("shows progress and colour on a terminal, and exits 0 with no changes", async () => {
    const project = await aProject(plane);
    const { code, stdout, stderr } = await project.cli(["plan", "--exit-code"], { env: AS_TERMINAL });
    expect({ code, stdout }).toEqual({
      code: 0,
      stdout: "\u001b[1mPlan: \u001b[22mno changes, 0 kept. Checked 0 objects.\n",
    });
    expect(stderr).toContain(`Reading ${plane.server}`);
  });
});

describe("run", () => {
  it("repairs, serves metrics without the AWS SDK, and leaves waits that plan reads but does not touch", async () => {
    const project = await aProject(plane);
    await project.service("wait");
    await project.chore("wait", "later");
    const engine = await project.run(["--metrics-addr", "127.0.0.1:0"], { env: LOG_IMPORTS });
    const url = /"metrics":"([^"]+)"/.exec(engine.stderr)![1];
    const metrics = async () => (await fetch(`${url}/metrics`)).text();
    expect((await fetch(`${url}/readyz`)).status).toBe(200);

    const map = await project.chore("a", "mark", { text: "abc" });
    await expect
      .poll(metrics)
      .toContain('shardloop_change_to_write_seconds_count{controller="chores",shard="default"} 1');
    expect(await project.markOf("a")).toBe("done");
    expect(await metrics()).toMatch(/^shardloop_object_text_length\{.*name="a"\} 3$/m);
    expect(await metrics()).toContain('workqueue_depth{name="default"}');
    await plane.cluster.delete(await plane.typeOf(map), map.metadata);
    await expect.poll(metrics).not.toMatch(/^shardloop_object_text_length/m);

    await expect.poll(() => engine.stderr).toContain("will delete");
    const { code, stdout, stderr } = await engine.stop("SIGINT");
    expect({ code, stdout }).toEqual({ code: 0, stdout: "" });
    expect(importsIn(stderr)).toContain("lmdb");
    expect(importsIn(stderr).filter((name) => /aws|smithy|^pg/.test(name))).toEqual([]);

    const store = () => readFileSync(join(project.cwd, ".shardloop", "store.mdb")).toString("base64");
    const before = store();
    const { changes } = await project.json(["plan"]);
    expect(changes.map(({ at }: any) => new Date(at).toISOString())).toEqual([
      /"at":"([^"]+)"/.exec(stderr)![1],
    ]);
    expect(store() === before).toBe(true);
  });

  it.each([
    { signals: 1, code: 0, mark: "done" },
    { signals: 2, code: 143, mark: undefined },
  ])("exits $code after $signals SIGTERM during a reconcile", async ({ signals, code, mark }) => {
    const project = await aProject(plane);
    await project.chore("a", "slow");
    const engine = await project.run();
    await expect.poll(() => engine.stderr).toContain("began a");

    engine.child.kill("SIGTERM");
    await expect.poll(() => engine.stderr).toContain("signal again");
    if (signals === 2) engine.child.kill("SIGTERM");
    else await project.add("Secret", { name: "a" });

    expect((await engine.exited).code).toBe(code);
    expect(await project.markOf("a")).toBe(mark);
  });

  it.each([
    {
      command: "run",
      when: "is unreachable",
      kubeconfig: unreachable,
      says: /Could not reach the API server/,
    },
    {
      command: "plan",
      when: "is unreachable",
      kubeconfig: unreachable,
      says: /Could not reach the API server/,
    },
    {
      command: "run",
      when: "refuses",
      kubeconfig: () => plane.kubeconfigFor("stranger"),
      says: /cannot list resource "configmaps".*shardloop manifests/,
    },
  ])(
    "$command gives one message and exit 1 when the cluster $when",
    async ({ command, kubeconfig, says }) => {
      const project = await aProject(plane);
      const { code, stdout, stderr } = await project.cli([command, "--kubeconfig", kubeconfig()]);
      expect({ code, stdout, lines: stderr.trimEnd().split("\n") }).toEqual({
        code: 1,
        stdout: "",
        lines: [expect.stringMatching(says)],
      });
      expect(readdirSync(project.cwd)).toEqual(["shardloop.yaml"]);
    },
  );
});

describe("doctor", () => {
  const statuses = (checks: any[]) => Object.fromEntries(checks.map(({ name, status }) => [name, status]));

  it("passes with just the generated RBAC, and then names what apply mode, a CRD and a shard lack", async () => {
    const project = await aProject(plane, { mode: "observe" });
    const { stdout: rbac } = await project.cli(["manifests"]);
    for (const binding of (await plane.apply(rbac)).filter(({ kind }) => kind.endsWith("Binding"))) {
      const subjects = [{ kind: "User", name: "reader" }];
      await plane.cluster.patch(await plane.typeOf(binding), binding.metadata, { subjects });
    }
    const kubeconfig = plane.kubeconfigFor("reader");
    await expect
      .poll(async () => (await project.cli(["doctor"], { kubeconfig })).stdout)
      .toContain("6 ok, 0 warnings, 0 failed.");

    await project.chore("lost", "mark", {}, { shard: "typo" });
    await project.chore("both", "mark", {}, { shard: "a", team: "x" });
    const config = {
      namespaces: { include: [project.namespace] },
      shards: [...shards, { name: "team", selector: "team" }],
      handlers: { [CHORES]: {}, "hpa-cleanup": {} },
    };
    writeFileSync(join(project.cwd, "shardloop.yaml"), JSON.stringify(config));
    const { code, stdout } = await project.cli(["doctor", "-o", "json"], { kubeconfig });

    expect(code).toBe(1);
    const failures = JSON.parse(stdout).checks.filter(({ status }: any) => status !== "ok");
    const failure = (name: string, detail: string, status = "failed") => ({
      name,
      status,
      detail: expect.stringContaining(detail),
      remedy: expect.any(String),
    });
    expect(failures).toEqual([
      failure(
        "chores permissions",
        `Not allowed to create events in ${project.namespace}; patch configmaps in ${project.namespace}; delete services`,
      ),
      failure("chores shards", `No shard matches ConfigMap/${project.namespace}/lost`),
      failure("chores shards", `Several shards match ConfigMap/${project.namespace}/both`, "warning"),
      failure("hpa-cleanup kinds", "does not serve canaries.flagger.app v1beta1"),
      failure("hpa-cleanup permissions", "list canaries.flagger.app"),
      {
        name: "hpa-cleanup shards",
        status: "failed",
        detail: expect.stringContaining("shardloop manifests"),
      },
    ]);
  });

  it("stops at a connection that fails", async () => {
    const project = await aProject(plane);
    const { code, stdout } = await project.cli(["doctor", "-o", "json"], { kubeconfig: unreachable() });
    expect({ code, ...statuses(JSON.parse(stdout).checks) }).toEqual({
      code: 1,
      config: "ok",
      connection: "failed",
    });
  });
});
