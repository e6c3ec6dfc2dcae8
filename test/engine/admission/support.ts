import { defineAdmission, Pod } from "../../../src/api/index.ts";
import { systemClock } from "../../../src/base/clock.ts";
import { configSchema } from "../../../src/config/schema.ts";
import { toSettings } from "../../../src/config/settings.ts";
import { Reviewer, type ReviewReport, silentLogger } from "../../../src/engine/index.ts";
import { MemoryStore } from "../../../src/testing/memory-store.ts";

export const aPolicy = (rest: object = {}): any =>
  defineAdmission({ name: "p", for: Pod, validate: () => ({ deny: "no" }), ...rest });

export function settingsOf(definitions: any[], config: object = {}) {
  const handlers = Object.fromEntries(definitions.map(({ name }) => [name, {}]));
  const byName = Object.fromEntries(definitions.map((one) => [one.name, one]));
  return toSettings(configSchema.parse({ handlers, ...config }), byName);
}

export function aReview(changes: object = {}): string {
  const request = {
    uid: "u1",
    resource: { group: "", version: "v1", resource: "pods" },
    namespace: "shop",
    operation: "CREATE",
    userInfo: { username: "alice" },
    object: { apiVersion: "v1", kind: "Pod", metadata: { namespace: "shop", name: "web" } },
    oldObject: null,
    ...changes,
  };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
}

export function aReviewer(definition: any, config: object = {}, parts: object = {}) {
  const reports: ReviewReport[] = [];
  const engine: any = {
    settings: settingsOf([definition], config),
    store: new MemoryStore(systemClock),
    clock: systemClock,
    log: silentLogger,
    observer: { reviewed: (report: ReviewReport) => reports.push(report) },
    queues: { depth: async () => ({ backlog: 0, deadLetters: 0 }) },
    ...parts,
  };
  const reviewer = new Reviewer(engine);
  const { path } = engine.settings.admission.hooks[0];
  async function ask(changes?: object, timeoutMs?: number) {
    return JSON.parse((await reviewer.answer({ path, body: aReview(changes), timeoutMs })).body).response;
  }
  return { engine, reviewer, path, reports, ask };
}
