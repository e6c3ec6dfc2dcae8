import http from "node:http";
import { describe, expect, it, vi } from "vitest";
import { permissionsOf } from "../../../src/api/declarations.ts";
import { applyMergePatch } from "../../../src/api/index.ts";
import { FlinkDeployment } from "../../../src/handlers/flink-status/deployment.ts";
import handler from "../../../src/handlers/flink-status/index.ts";
import { optionsSchema } from "../../../src/handlers/flink-status/options.ts";
import { addressOf, countTaskManagers, MAX_REPLY_BYTES } from "../../../src/handlers/flink-status/rest.ts";
import {
  firstLookTimeout,
  isStillToCome,
  nextTurn,
  noteTimeout,
  turnAfterTimeouts,
} from "../../../src/handlers/flink-status/schedule.ts";
import { decideStatus, type Writer } from "../../../src/handlers/flink-status/status.ts";
import {
  APPLICATION,
  aDeployment,
  type Behaviour,
  hang,
  replyOf,
  startFlink,
  taskManager,
} from "./support.ts";

function stored(...changes: object[]): FlinkDeployment {
  const metadata = { namespace: "shop", uid: "u", resourceVersion: "1", generation: 1 };
  return FlinkDeployment.check(
    [{ metadata }, ...changes].reduce<any>(
      (object, change) => applyMergePatch(object, change),
      aDeployment(),
    ),
  );
}

const status = (fields: object) => ({ status: fields });
const OURS = {
  metadata: {
    managedFields: [
      { manager: "shardloop", fieldsV1: { "f:status": { "f:taskManager": { "f:replicas": {} } } } },
    ],
  },
};

describe("status.taskManager", () => {
  it.each([
    { when: "Flink has more than the spec implies", count: 3, changes: [], expected: taskManager(3) },
    { when: "Flink really has none", count: 0, changes: [], expected: taskManager(0) },
    { when: "it is right already", count: 1, changes: [], expected: "left" },
    { when: "Flink did not answer", changes: [OURS], expected: "left" },
    {
      when: "the spec is not yet observed",
      count: 3,
      changes: [{ metadata: { generation: 2 } }],
      expected: "waits",
    },
    {
      when: "it is upgrading",
      count: 3,
      changes: [status({ reconciliationStatus: { state: "UPGRADING" } })],
      expected: "waits",
    },
    {
      when: "it is rolling back",
      count: 3,
      changes: [status({ reconciliationStatus: { state: "ROLLING_BACK" } })],
      expected: "waits",
    },
    {
      when: "it rests after a rollback",
      count: 3,
      changes: [status({ lifecycleState: "ROLLED_BACK", reconciliationStatus: { state: "ROLLED_BACK" } })],
      expected: taskManager(3),
    },
    {
      when: "it is being deleted",
      count: 3,
      changes: [{ metadata: { deletionTimestamp: "now" } }],
      expected: "waits",
    },
    {
      when: "it is suspended",
      count: 3,
      changes: [{ spec: { job: { state: "suspended" } } }],
      expected: null,
    },
    {
      when: "its job has failed",
      count: 3,
      changes: [status({ jobStatus: { state: "FAILED" } })],
      expected: null,
    },
    {
      when: "its job is restarting",
      count: 3,
      changes: [status({ jobStatus: { state: "RESTARTING" } })],
      expected: taskManager(3),
    },
    {
      when: "its JobManager is missing",
      changes: [status({ jobManagerDeploymentStatus: "MISSING" })],
      expected: null,
    },
    {
      when: "the operator has cleared it",
      changes: [status({ lifecycleState: "SUSPENDED", taskManager: { labelSelector: "", replicas: 0 } })],
      expected: "left",
    },
    {
      when: "it is starting, with the operator's estimate",
      changes: [status({ jobManagerDeploymentStatus: "DEPLOYING" })],
      expected: "left",
    },
    {
      when: "it is starting, with our old count",
      changes: [OURS, status({ jobManagerDeploymentStatus: "DEPLOYING" })],
      expected: null,
    },
  ])("is $expected when $when", ({ count, changes, expected }) => {
    const { action, note } = decideStatus(stored(APPLICATION, ...changes), {
      count,
      now: 0,
      quietPeriod: 0,
      writer: undefined,
    });
    const unwritten = note?.type === "wait" ? "waits" : "left";
    expect(action?.verb === "patch" ? (action.patch as any).status.taskManager : unwritten).toEqual(expected);
  });

  const seen = { resourceVersion: "1", since: 0 };
  const written = { ...taskManager(3), generation: 1 };
  const reversals = { count: 2, lastAt: 0 };

  it.each<{ when: string; writer: Writer; count?: number; now?: number; expected: number | undefined }>([
    { when: "our value was replaced", writer: { seen, written, reversals }, expected: 3 },
    { when: "it was replaced with the true count", writer: { seen, written }, count: 1, expected: undefined },
    {
      when: "it was replaced for a new spec",
      writer: { seen, written: { ...written, generation: 0 } },
      expected: undefined,
    },
    {
      when: "only the count changed",
      writer: { seen, written: { ...written, replicas: 1 } },
      expected: undefined,
    },
    {
      when: "the earlier ones are an hour old",
      writer: { seen, written, reversals },
      now: 3_600_000,
      expected: 1,
    },
  ])("has $expected reversals when $when", ({ writer, count = 3, now = 1, expected }) => {
    expect(
      decideStatus(stored(APPLICATION), { count, now, quietPeriod: 0, writer }).writer.reversals?.count,
    ).toBe(expected);
  });
});

describe("TLS through the service proxy", () => {
  // Flink redirects a plain call to its TLS port. The API server answers 503 when its own call fails.
  const [secure, plain] = [
    { http: 301, https: 200 },
    { http: 200, https: 503 },
  ];

  it.each<{ when: string; flink: object; spec?: object; calls: string[]; says?: string }>([
    { when: "nothing turns it on", flink: plain, calls: ["http", "http"] },
    { when: "only the operator's defaults turn it on", flink: secure, calls: ["http", "https", "https"] },
    { when: "a plain call is cut off", flink: { http: 503, https: 200 }, calls: ["http", "https", "https"] },
    {
      when: "the defaults outrank the spec's general switch",
      spec: { "security.ssl.enabled": "true" },
      flink: plain,
      calls: ["https", "http", "http"],
    },
    {
      when: "the spec demands it",
      spec: { "security.ssl.rest.enabled": "true" },
      flink: plain,
      calls: ["https", "https"],
      says: "https:web-rest:rest answered 503",
    },
    {
      when: "the defaults demand a client certificate",
      flink: { http: 301, https: 503 },
      calls: ["http", "https", "http", "https"],
      says: "https:web-rest:rest answered 503",
    },
    { when: "there is no Service", flink: { http: 404 }, calls: ["http", "http"], says: "answered 404" },
  ])(
    "two reconciles call $calls when $when",
    async ({ flink, spec, calls, says = "lists 2 TaskManagers" }) => {
      const called: string[] = [];
      const proxy = async ({ service }: any) => {
        called.push(service.startsWith("https:") ? "https" : "http");
        return { status: (flink as any)[called.at(-1)!], body: replyOf(2) };
      };
      const context: any = {
        cluster: { proxy },
        options: optionsSchema.parse({}),
        now: 0,
        signal: new AbortController().signal,
      };
      const deployment = stored({ spec: { flinkConfiguration: spec } });
      const first = await handler.reconcile(deployment, context);
      const second = await handler.reconcile(deployment, {
        ...context,
        state: handler.state!.parse(first.state),
      });
      expect([called, first.notes![0]!.reason]).toEqual([calls, expect.stringContaining(says)]);
      expect(second.notes).toEqual(first.notes);
    },
  );
});

describe("asking Flink", () => {
  async function ask(behaviour: Behaviour, timeout = "10s", deployment = stored()) {
    const flink = await startFlink({ web: behaviour, elsewhere: 5 });
    const options = optionsSchema.parse({ ...flink.options, timeout });
    const answer = await countTaskManagers(deployment, {
      cluster: {} as any,
      options,
      signal: new AbortController().signal,
    });
    return { answer, requests: flink.requests };
  }
  const body =
    (text: string | Buffer): Behaviour =>
    (response) =>
      response.end(text);

  it.each([0, 1, 5000])("counts %i", async (count) => {
    expect((await ask(count)).answer).toEqual({ count });
  });

  it.each<[string, Behaviour, string]>([
    ["an error page", (response) => response.writeHead(503).end(replyOf(0)), "answered 503"],
    ["no content", (response) => response.writeHead(204).end(), "answered 204"],
    [
      "a redirect",
      (response) => response.writeHead(307, { location: "/shop/elsewhere" }).end(),
      "Redirects are not followed",
    ],
    ["HTML", body("<html>hunter2</html>"), "did not answer with a list"],
    ["an empty reply", body(""), "did not answer with a list"],
    ["Flink's errors", body('{"errors":["hunter2"]}'), "did not answer with a list"],
    ["a null list", body('{"taskmanagers":null}'), "did not answer with a list"],
    ["the overview", body('{"taskmanagers":2}'), "did not answer with a list"],
    ["a list of other things", body('{"taskmanagers":[null]}'), "did not answer with a list"],
    [
      "an oversized reply",
      (response) => response.write(replyOf(0).padEnd(MAX_REPLY_BYTES + 1)),
      "sent more than",
    ],
    [
      "a cut connection",
      (response) => response.write(replyOf(0), () => response.destroy()),
      "failed (ECONNRESET)",
    ],
  ])("takes %s for no count", async (_, behaviour, problem) => {
    const { answer, requests } = await ask(behaviour);
    expect(answer).toEqual({ problem: expect.stringContaining(problem) });
    expect(JSON.stringify(answer)).not.toContain("hunter2");
    await expect.poll(() => requests.map(({ socket }) => socket.destroyed)).toEqual([true]);
  });

  it.each<Behaviour>([hang, (response) => response.write("{")])(
    "gives up on one that hangs (%#)",
    async (behaviour) => {
      const { answer, requests } = await ask(behaviour, "200ms");
      expect(answer).toEqual({ problem: expect.stringContaining("within 200ms"), timedOut: true });
      await expect.poll(() => requests.every(({ socket }) => socket.destroyed)).toBe(true);
    },
  );

  it("says that a Service's name does not resolve from Lambda", async () => {
    const get = vi.spyOn(http, "get").mockImplementation(() => {
      throw Object.assign(new Error("getaddrinfo ENOTFOUND"), { code: "ENOTFOUND" });
    });
    const { answer } = await ask(1).finally(() => get.mockRestore());
    expect(answer).toEqual({ problem: expect.stringContaining("resolves only inside the cluster") });
  });

  it("does not put a name with dots into the URL", async () => {
    const { answer, requests } = await ask(1, "10s", stored({ metadata: { name: "web.example.test" } }));
    expect([answer, requests]).toEqual([{ problem: expect.stringContaining("without dots") }, []]);
  });

  it.each([
    [{}, {}, "web-rest:rest"],
    [{}, { "security.ssl.rest.enabled": "true" }, "https:web-rest:rest"],
    [{}, { security: { "ssl.rest": { enabled: true } } }, "https:web-rest:rest"],
    [{}, { "security.ssl.enabled": "true", "security.ssl.rest.enabled": "false" }, "web-rest:rest"],
    [{ url: "http://{name}-rest.{namespace}:8081/" }, {}, "http://web-rest.shop:8081/taskmanagers"],
    [{ url: "https://flink.test/{name}/taskmanagers" }, {}, "https://flink.test/web/taskmanagers"],
  ])("with %j and %j calls %s", (options, flinkConfiguration, address) => {
    expect(addressOf(stored({ spec: { flinkConfiguration } }), optionsSchema.parse(options))).toBe(address);
  });
});

describe("the schedule", () => {
  it("waits out no step back of the clock", () => {
    const [deployment, before, options] = [stored(APPLICATION), 3_600_000, optionsSchema.parse({})];
    const seen = { resourceVersion: deployment.metadata.resourceVersion, since: before };
    const { note } = decideStatus(deployment, { count: 3, now: 0, quietPeriod: 5000, writer: { seen } });
    expect(note).toMatchObject({ type: "later", at: 5000 });
    const retryAt = turnAfterTimeouts("uid", options.interval, before + options.timeout, 20);
    expect([before, 0].map((now) => isStillToCome(retryAt, options, now))).toEqual([true, false]);
  });

  it("hurries first looks only in the cluster where a JobManager hung", () => {
    const options = optionsSchema.parse({});
    noteTimeout({ options, clusterName: "eu" }, 0);
    const timeouts = ["eu", "us"].map((clusterName) => firstLookTimeout({ options, clusterName }, 1));
    expect(timeouts).toEqual([options.timeout / 10, options.timeout]);
  });

  it("spreads deployments over the interval, each asked once in it", () => {
    const uids = Array.from({ length: 300 }, (_, index) => `uid-${index}`);
    const turns = uids.map((uid) => nextTurn(uid, 30_000, 0));
    expect(new Set(turns.map((at) => Math.ceil(at / 1000)))).toEqual(
      new Set(Array.from({ length: 30 }, (_, second) => second + 1)),
    );
    expect(uids.map((uid, index) => nextTurn(uid, 30_000, turns[index]! + 40))).toEqual(
      turns.map((at) => at + 30_000),
    );
  });

  it("doubles the gap after each timeout, up to five minutes", () => {
    const now = nextTurn("uid", 30_000, 0);
    const gaps = [1, 2, 3, 4, 5, 5000].map(
      (timeouts) => (turnAfterTimeouts("uid", 30_000, now, timeouts) - now) / 1000,
    );
    expect(gaps).toEqual([30, 60, 120, 240, 300, 300]);
  });
});

describe("options", () => {
  it.each([
    [{ url: "{name}-rest:8081" }, "not an http or https URL"],
    [{ url: "http://{nmae}:8081" }, "only placeholders"],
    [{ url: "http://me:pw@{name}" }, "user, password"],
    [{ interval: "0s" }, "1s or more"],
    [{ timeout: "1m" }, "between 100ms and 10s"],
    [{ namespaces: [] }, "list is empty"],
    [{ namespaces: null }, "expected array"],
    [{ names: ["*"] }, "not the name of a FlinkDeployment"],
  ])("refuses %j", (options, message) => {
    expect(optionsSchema.safeParse(options).error?.issues[0]?.message).toContain(message);
  });

  it.each([
    [{}, []],
    [{ url: "http://flink.test", namespaces: ["a"] }, []],
    [{ namespaces: ["a"] }, [["proxy", ["a"], undefined]]],
    [{ names: ["web"] }, [["proxy", undefined, ["web-rest:rest", "https:web-rest:rest"]]]],
    [{ writeStatus: true }, [["status", undefined, undefined]]],
  ])("with %j generates the subresource grants %j", (options, expected) => {
    const grants = permissionsOf(handler, optionsSchema.parse(options)).filter(
      ({ generated, target }) => generated && target.subresource,
    );
    expect(grants.map(({ target, namespaces, names }) => [target.subresource, namespaces, names])).toEqual(
      expected,
    );
  });
});
