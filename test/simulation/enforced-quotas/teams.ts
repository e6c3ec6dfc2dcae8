import { EventEmitter } from "node:events";
import { timestampOf } from "../../../src/kube/objects.ts";
import { withSpec } from "../kinds.ts";
import type { Scene } from "../scene.ts";
import type { Asked, Webhook } from "./webhook.ts";

/** The API server gives a write up after this long. */
const WRITE_DEADLINE_MS = 34_000;

export const NAMESPACES = ["a", "b"];
/** `b` is under both. */
export const QUOTAS = [
  { name: "all", members: ["a", "b"], hard: { pods: 8, cpu: 14 } },
  { name: "some", members: ["b"], hard: { cpu: 6 } },
];

const withCpu = (cpu: number) => ({
  containers: [{ name: "app", resources: { requests: { cpu: `${cpu}` } } }],
});

/** The people who create, resize and delete pods, and the API server between admission and storage. */
export class Teams extends EventEmitter<{ answered: [Asked, refusal: string | undefined] }> {
  /** The chance of each, per admitted write. */
  readonly chances = { failed: 0, slow: 0 };
  readonly #scene: Scene;
  #made = 0;

  constructor(scene: Scene) {
    super();
    this.#scene = scene;
    const metadata = (name: string, labels: object) => ({ name, labels });
    for (const name of NAMESPACES)
      scene.server.put({ apiVersion: "v1", kind: "Namespace", metadata: metadata(name, { name }) });
    for (const { name, members, hard } of QUOTAS) {
      const labels = { matchExpressions: [{ key: "name", operator: "In", values: members }] };
      scene.server.put({
        apiVersion: "quota.openshift.io/v1",
        kind: "ClusterResourceQuota",
        metadata: metadata(name, { shard: "one" }),
        spec: { selector: { labels }, quota: { hard } },
      });
    }
  }

  /** Worked out apart from the handler. */
  usedBy(members: readonly string[]): Record<string, number> {
    const pods = this.#scene.server.all("Pod").filter(({ metadata }) => members.includes(metadata.namespace));
    const cpu = pods.reduce((sum, { spec }) => sum + Number(spec.containers[0].resources.requests.cpu), 0);
    return { pods: pods.length, cpu };
  }

  create(webhook: Webhook): void {
    const { world, server } = this.#scene;
    const uid = `pod-${this.#made++}`;
    // Some names are taken, or asked for twice at once.
    const name = world.random() < 0.05 ? "twin" : uid;
    const metadata = {
      namespace: world.pick(NAMESPACES),
      name,
      uid,
      creationTimestamp: timestampOf(world.now),
    };
    const object = { apiVersion: "v1", kind: "Pod", metadata, spec: withCpu(world.between(1, 3)) };
    this.#write(webhook, { object, dryRun: world.random() < 0.1 }, () => {
      if (server.find("Pod", metadata)) return;
      const stored = server.putWithUid(object);
      if (world.random() < 0.15) server.remove(stored);
    });
  }

  resize(webhook: Webhook): void {
    const { world, server } = this.#scene;
    const oldObject = world.pick(server.all("Pod"));
    if (oldObject === undefined) return;
    const object = withSpec(oldObject, withCpu(world.between(1, 4)));
    this.#write(webhook, { object, oldObject }, () => {
      if (server.find("Pod", object.metadata) === oldObject) server.put(object);
    });
  }

  delete(): void {
    const { world, server } = this.#scene;
    const pod = world.pick(server.all("Pod"));
    if (pod !== undefined) server.remove(pod);
  }

  #write(webhook: Webhook, asked: Asked, store: () => void): void {
    const { world } = this.#scene;
    const deadline = world.now + WRITE_DEADLINE_MS;
    webhook.ask(asked, (refusal) => {
      world.trace(
        () => `${asked.object.metadata.uid} ${JSON.stringify(asked.object.spec)}: ${refusal ?? "admitted"}`,
      );
      world.count(refusal === undefined ? "admitted" : "refused");
      this.emit("answered", asked, refusal);
      if (refusal !== undefined || asked.dryRun || world.strikes("failed write", this.chances.failed)) return;
      const isSlow = world.strikes("slow write", this.chances.slow);
      const slowMs = world.pick([world.between(200, 3000), deadline - world.now]);
      world.after(isSlow ? slowMs : world.between(1, 60), store);
    });
  }
}
