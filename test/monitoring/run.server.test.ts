// A real Prometheus scrapes `shardloop run` for one cluster and for a fleet. Both send traces.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, request } from "undici";
import { afterAll, beforeAll, expect, it } from "vitest";
import { findProgram } from "../../src/testing/programs/find.ts";
import { freePort, ServerGroup } from "../../src/testing/servers.ts";
import { aProject, CHORES, type Project } from "../cli/project.ts";
import type { RunningCli } from "../support/cli.ts";
import { sharedPlane } from "../support/servers.ts";
import { startCollector } from "./collector.ts";
import { alerts, dashboard, prometheus, RULES_FILE } from "./support.ts";

const resync = { period: "5s" };
const PRIVATE = "hunter2hunter2";

let servers: ServerGroup;
let collector: Awaited<ReturnType<typeof startCollector>>;
let project: Project;
let runs: RunningCli[] = [];
let prometheusPort: number;

async function ask(path: string, parameters: Record<string, string> = {}): Promise<any> {
  const url = `http://127.0.0.1:${prometheusPort}/api/v1/${path}?${new URLSearchParams(parameters)}`;
  const { status, data, error }: any = await (await fetch(url)).json();
  if (status !== "success") throw new Error(error);
  return data;
}

async function startPrometheus(targets: Record<string, string>): Promise<void> {
  servers = new ServerGroup();
  prometheusPort = await freePort();
  const config = {
    global: { scrape_interval: "250ms", evaluation_interval: "250ms" },
    rule_files: [RULES_FILE],
    scrape_configs: Object.entries(targets).map(([job_name, target]) => ({
      job_name,
      static_configs: [{ targets: [target] }],
    })),
  };
  writeFileSync(join(servers.directory, "prometheus.yml"), JSON.stringify(config));
  servers.start("prometheus", await findProgram(prometheus), [
    `--web.listen-address=127.0.0.1:${prometheusPort}`,
  ]);
}

async function review(port: number): Promise<void> {
  const metadata = { namespace: project.namespace, name: "login" };
  const body = JSON.stringify({
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    request: {
      ...metadata,
      uid: "1",
      kind: { group: "", version: "v1", kind: "Secret" },
      resource: { group: "", version: "v1", resource: "secrets" },
      operation: "CREATE",
      userInfo: { username: PRIVATE },
      object: { apiVersion: "v1", kind: "Secret", metadata, data: { password: PRIVATE } },
    },
  });
  const dispatcher = new Agent({ connect: { rejectUnauthorized: false } });
  const headers = { "content-type": "application/json" };
  const reply = await request(`https://127.0.0.1:${port}/validate/careless`, {
    method: "POST",
    headers,
    body,
    dispatcher,
  });
  expect(await reply.body.text()).toContain("careless failed");
  await dispatcher.close();
}

beforeAll(async () => {
  const [metricsAddr, admissionPort] = [`127.0.0.1:${await freePort()}`, await freePort()];
  const fleetAddr = `127.0.0.1:${await freePort()}`;
  // First, since it takes five seconds to find its target.
  await startPrometheus({ single: metricsAddr, fleet: fleetAddr });
  collector = await startCollector();
  const plane = await sharedPlane();
  project = await aProject(plane, {
    handlers: { [CHORES]: {}, [join(import.meta.dirname, "policy.ts")]: {} },
    resync,
    admission: { url: `https://127.0.0.1:${admissionPort}` },
  });
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_EXPORTER_OTLP_HEADERS: "x-key=open-sesame",
    OTEL_RESOURCE_ATTRIBUTES: "team=platform",
    // So only the flush at the end can send them.
    OTEL_BSP_SCHEDULE_DELAY: "600000",
  };
  const flags = ["--metrics-addr", metricsAddr, "--admission-addr", `127.0.0.1:${admissionPort}`];
  const fleet = await aProject(plane, { resync, clusters: [{ name: "eu", kubeconfig: plane.kubeconfig }] });
  runs = [
    project.spawn(["run", ...flags, "--admission-drain", "0s"], { env }),
    fleet.spawn(["run", "--metrics-addr", fleetAddr], { env }),
  ];
  for (const address of [metricsAddr, fleetAddr]) {
    await servers.waitUntil("the watches", async () =>
      (await (await fetch(`http://${address}/metrics`)).text()).includes('state="watching"'),
    );
  }
  await fleet.chore("far", "mark");
  await project.chore("web", "mark", { password: PRIVATE });
  await project.chore("broken", "fail");
  await review(admissionPort);
  await servers.waitUntil("two scrapes of a write and of a resync", async () => {
    const query =
      "count_over_time(shardloop_change_to_write_seconds_count[1m]) > 1 and on (job) count_over_time(shardloop_resync_requests_total[1m]) > 1";
    return (await ask("query", { query })).result.length === 2;
  });
});

afterAll(async () => {
  await Promise.all([...runs.map((run) => run.stop("SIGKILL")), servers?.stop()]);
  collector?.close();
});

const filled = (query: string, job: string) =>
  query.replaceAll("$job", job).replaceAll("$handler", ".*").replaceAll("$__rate_interval", "1m");

/** What a query names that no scraped series has. Prometheus itself takes that for an empty result. */
async function unknownIn(query: string, template = ""): Promise<string[]> {
  const grouping = /\b(?:by|on|without)\s*\(([^)]*)\)/g;
  const selectors = query
    .replace(grouping, "")
    .replace(/"[^"]*"|\[\w+\]/g, "")
    .matchAll(/\b([a-z]\w*_\w+)\b(?!\()(?:\{([^}]*)\})?/g);
  const unknown: string[] = [];
  const ofAny = new Set<string>();
  for (const [, metric, matchers = ""] of selectors) {
    const labels = (await ask("series", { "match[]": metric! })).flatMap(Object.keys);
    if (labels.length === 0) unknown.push(metric!);
    else unknown.push(...(matchers.match(/\w+/g) ?? []).filter((label) => !labels.includes(label)));
    for (const label of labels) ofAny.add(label);
  }
  const grouped = [...query.matchAll(grouping)].flatMap(([all, list]) =>
    all.startsWith("without") ? [] : list!.match(/\w+/g)!,
  );
  const shown = template.match(/\w+(?= ?\}\})/g) ?? [];
  return [...unknown, ...[...grouped, ...shown].filter((label) => !ofAny.has(label))];
}

it("notices a metric or a label that does not exist", async () => {
  const query = 'sum by (tenant) (rate(shardloop_writes_total{kind="x"}[1m])) / shardloop_reads_total';
  expect(await unknownIn(query, "{{zone}}")).toEqual(["kind", "shardloop_reads_total", "tenant", "zone"]);
});

it("has data for every query of the dashboard", async () => {
  for (const { expr, legendFormat } of dashboard.panels.flatMap(({ targets = [] }: any) => targets)) {
    expect(await unknownIn(filled(expr, "single"), legendFormat), expr).toEqual([]);
    const jobs = /admission/.test(expr) ? ["single"] : /cluster/.test(expr) ? ["fleet"] : ["single", "fleet"];
    for (const query of jobs.map((job) => filled(expr, job)))
      expect((await ask("query", { query })).result, query).not.toEqual([]);
  }
  const values = [];
  for (const { query } of dashboard.templating.list.filter(({ type }: any) => type === "query")) {
    const [, match, label] = /^label_values\((.*), (\w+)\)$/.exec(filled(query, "single"))!;
    values.push(await ask(`label/${label}/values`, { "match[]": match! }));
  }
  expect(values).toEqual([
    ["fleet", "single"],
    ["careless", "chores"],
  ]);
});

it("evaluates every alert on series that exist", async () => {
  for (const { alert, expr, annotations } of alerts)
    expect(await unknownIn(expr, annotations.summary), alert).toEqual([]);
  const health = async () => (await ask("rules")).groups[0].rules.map(({ health }: any) => health);
  await expect.poll(health).toEqual(alerts.map(() => "ok"));
});

it("sends a span for each reconcile and review, with its calls and nothing private", async () => {
  const [single] = await Promise.all(runs.map((run) => run.stop()));

  const spans = collector.spans();
  const first = (name: string) =>
    spans.find(
      ({ parentSpanId, attributes }) => !parentSpanId && attributes["shardloop.object.name"] === name,
    );
  const childrenOf = ({ spanId }: any) => spans.filter(({ parentSpanId }) => parentSpanId === spanId);
  const namesUnder = (span: any) => childrenOf(span).map(({ name }) => name);
  const web = first("web");
  expect(web).toMatchObject({
    name: "reconcile chores",
    resource: { "service.name": "shardloop", team: "platform" },
    attributes: {
      "k8s.namespace.name": project.namespace,
      "shardloop.outcome": "applied",
      "shardloop.changes": [expect.stringMatching(/^[0-9a-f]{12}$/)],
    },
  });
  expect(first("far").attributes["k8s.cluster.name"]).toBe("eu");
  expect(single!.stderr).toContain(web.attributes["shardloop.changes"][0]);
  expect(namesUnder(web)).toEqual(expect.arrayContaining(["get configmaps", "patch configmaps"]));
  for (const child of childrenOf(web)) {
    expect(BigInt(child.startTimeUnixNano)).toBeGreaterThanOrEqual(BigInt(web.startTimeUnixNano));
    expect(BigInt(child.endTimeUnixNano)).toBeLessThanOrEqual(BigInt(web.endTimeUnixNano));
  }
  // A later reconcile reads while it takes the claim.
  const again = spans.filter(
    ({ parentSpanId, attributes }) => !parentSpanId && attributes["shardloop.object.name"] === "broken",
  );
  expect(again.length).toBeGreaterThan(1);
  for (const span of again)
    expect([span.status, namesUnder(span)[0]]).toEqual([{ code: 2 }, "get configmaps"]);
  expect(first("login")).toMatchObject({ name: "review careless", attributes: { "error.type": "Error" } });
  expect(namesUnder(first("login"))).toEqual(["list configmaps"]);
  expect(collector.requests[0]).toMatchObject({ path: "/v1/traces", headers: { "x-key": "open-sesame" } });
  expect(JSON.stringify(collector.requests)).not.toContain(PRIVATE);
});
