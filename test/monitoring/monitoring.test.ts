import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import GithubSlugger from "github-slugger";
import { expect, it, onTestFinished, vi } from "vitest";
import { silentLogger } from "../../src/engine/index.ts";
import { serveMetrics } from "../../src/telemetry/server.ts";
import { otlpProtocol, TRACING_PACKAGES } from "../../src/telemetry/traces/environment.ts";
import { loadTracing } from "../../src/telemetry/traces/load.ts";
import { projectRoot } from "../support/cli.ts";
import { alerts } from "./support.ts";

const read = (path: string) => readFileSync(join(projectRoot, path), "utf8");

it("links each alert to a section of the runbook, which links back", () => {
  const runbook = read("docs/runbook.md");
  const slugger = new GithubSlugger();
  const sections = runbook
    .match(/(?<=^#+ ).*/gm)!
    .map((heading) => `docs/runbook.md#${slugger.slug(heading)}`);
  for (const { alert, annotations } of alerts) {
    expect(sections).toContain(annotations.runbook_url);
    expect(runbook).toContain(`[\`${alert}\`](#${annotations.runbook_url.split("#")[1]})`);
  }
});

const ENDPOINT = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:1" };

it.each<[Record<string, string>, string | undefined, number]>([
  [{ OTEL_SERVICE_NAME: "x", OTEL_EXPORTER_OTLP_ENDPOINT: " " }, undefined, 0],
  [ENDPOINT, "http/protobuf", 0],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: "http://127.0.0.1:1" }, "http/protobuf", 0],
  [{ OTEL_TRACES_EXPORTER: "console, otlp" }, "http/protobuf", 0],
  [
    { ...ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc", OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/json" },
    "http/json",
    0,
  ],
  [{ ...ENDPOINT, OTEL_SDK_DISABLED: "TRUE" }, undefined, 0],
  [{ ...ENDPOINT, OTEL_TRACES_EXPORTER: "none" }, undefined, 0],
  [{ ...ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, undefined, 1],
  [{ OTEL_TRACES_EXPORTER: "zipkin" }, undefined, 1],
])("with %j exports traces by %s", (env, protocol, warnings) => {
  const warned: string[] = [];
  const log = { ...silentLogger, warn: (_: object, message: string) => void warned.push(message) };
  expect([otlpProtocol(log, env), warned.length]).toEqual([protocol, warnings]);
});

it("leaves the SDK out of an install, and says in the docs what to add", () => {
  const { dependencies, peerDependencies, peerDependenciesMeta } = JSON.parse(read("package.json"));
  for (const name of TRACING_PACKAGES) {
    expect([dependencies[name], peerDependenciesMeta[name]]).toEqual([undefined, { optional: true }]);
    // npm would refuse to install beside a project's own, older SDK, though it may never turn traces on.
    expect(peerDependencies[name]).toBe("*");
    expect(read("docs/traces.md")).toContain(`${name}@`);
  }
});

it("stops reporting what only the forwarding replica counts, once it stands by", async () => {
  const server = await serveMetrics("127.0.0.1:0", { handlers: [], shards: [] });
  onTestFinished(() => server.close());
  const scrape = async () => (await fetch(`${server.url}/metrics`)).text();
  server.observer.resynced?.({ requested: 0, failing: 2, overBudget: 3, finished: true });
  expect(await scrape()).toContain("shardloop_over_budget_objects 3");

  server.standingBy();

  expect(await scrape()).not.toMatch(/^shardloop_(failing|over_budget)_objects [1-9]/m);
});

it("gives a shard that it does not work on no capacity, and says how long nobody has", async () => {
  const handlers: any = [{ definition: { name: "keeper" } }];
  const shards: any = ["a", "b"].map((name) => ({ name, concurrency: 5 }));
  const server = await serveMetrics("127.0.0.1:0", { handlers, shards, servedShards: ["a"] });
  onTestFinished(() => server.close());
  const depth = async (shard: string) => ({
    backlog: 2,
    deadLetters: 0,
    ...(shard === "b" && { stalledMs: 76_000 }),
  });
  server.started({ depth } as any);

  const scraped = await (await fetch(`${server.url}/metrics`)).text();

  expect(scraped.match(/^\w+(max_concurrent_reconciles|stalled_seconds).*/gm)).toEqual([
    'controller_runtime_max_concurrent_reconciles{controller="keeper",shard="a"} 5',
    'shardloop_shard_stalled_seconds{shard="a"} 0',
    'shardloop_shard_stalled_seconds{shard="b"} 76',
  ]);
});

it.each([
  { status: 200, warning: undefined },
  { status: 401, warning: "OTEL_EXPORTER_OTLP_HEADERS" },
  { status: 404, warning: "OTEL_EXPORTER_OTLP_ENDPOINT" },
  { status: undefined, warning: "were not sent" },
])(
  "says where traces go, and what to check if the collector answers $status",
  async ({ status, warning }) => {
    const collector = createServer((_, response) => status && response.writeHead(status).end());
    await once(collector.listen(0, "127.0.0.1"), "listening");
    const host = `127.0.0.1:${(collector.address() as any).port}`;
    vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", `http://user:hunter2@${host}/hunter2`);
    onTestFinished(() => {
      vi.unstubAllEnvs();
      collector.close().closeAllConnections();
    });
    const log = { ...silentLogger, info: vi.fn(), warn: vi.fn() };
    const tracing = (await loadTracing(log))!;

    tracing.addTo({}).trace!()!.end({ object: {}, durationMs: 1 } as any);
    await tracing.flush(status ? 20_000 : 1);

    expect(log.info.mock.calls).toEqual([
      [{ collector: `http://${host}`, protocol: "http/protobuf" }, "traces are on"],
    ]);
    expect(log.warn.mock.calls.map(([, message]) => message)).toEqual(
      warning ? [expect.stringContaining(warning)] : [],
    );
  },
);
