import { isDeepStrictEqual } from "node:util";
import { timestampOf } from "../../../src/kube/objects.ts";
import { withMetadata } from "../kinds.ts";
import type { Scene } from "../scene.ts";

export type Amounts = Record<string, number>;

const TEAM = { team: "shop" };

function numbers(list: object = {}): Amounts {
  return Object.fromEntries(Object.entries(list).map(([name, amount]) => [name, Number(amount)]));
}

/** The run's one quota, of either kind, as the API server keeps it. All its amounts are small integers. */
export class StoredQuota {
  readonly kind: "ResourceQuota" | "ClusterResourceQuota";
  readonly namespaces: readonly string[];
  /** By namespace: when what admission charges there last changed. */
  readonly rulesSince = new Map<string, number>();
  readonly #scene: Scene;
  readonly #key: { namespace?: string; name: string };
  #writer = "shardloop";

  constructor(scene: Scene, isCluster: boolean) {
    this.#scene = scene;
    this.kind = isCluster ? "ClusterResourceQuota" : "ResourceQuota";
    this.namespaces = isCluster ? ["a", "b"] : ["a"];
    this.#key = { namespace: isCluster ? undefined : "a", name: "q" };
    scene.server.normalizers.set(this.kind, (quota) => this.#withManagedFields(quota));
    for (const name of this.namespaces) this.setMember(name, true);
  }

  get quota(): any {
    return this.#scene.server.find(this.kind, this.#key);
  }

  get spec(): any {
    return this.quota?.spec.quota ?? this.quota?.spec;
  }

  isMember(name: string): boolean {
    return this.#scene.server.find("Namespace", { name })?.metadata.labels?.team !== undefined;
  }

  setMember(name: string, isMember: boolean): void {
    const { server, world } = this.#scene;
    const namespace = server.find("Namespace", { name }) ?? { apiVersion: "v1", kind: "Namespace" };
    server.put(withMetadata(namespace, { name, labels: isMember ? TEAM : {} }));
    this.rulesSince.set(name, world.now);
  }

  /** Creates the quota, or edits it. */
  setSpec(quota: object): void {
    const isCluster = this.kind === "ClusterResourceQuota";
    const known = this.quota ?? {
      apiVersion: isCluster ? "quota.openshift.io/v1" : "v1",
      kind: this.kind,
      metadata: { ...this.#key, labels: { shard: "one" } },
    };
    this.#put("kubectl", {
      ...known,
      spec: isCluster ? { selector: { labels: { matchLabels: TEAM } }, quota } : quota,
    });
    this.changeRules();
  }

  changeRules(): void {
    for (const name of this.namespaces) this.rulesSince.set(name, this.#scene.world.now);
  }

  /** Undefined if the quota has no usage for that namespace. */
  usedIn(namespace: string, quota = this.quota): Amounts | undefined {
    const { status } = quota ?? {};
    const used =
      this.kind === "ResourceQuota"
        ? status?.used
        : status?.namespaces?.find((entry: any) => entry.namespace === namespace)?.status.used;
    return used && numbers(used);
  }

  setUsed(writer: string, namespace: string, amounts: Amounts): void {
    const { quota } = this;
    const used = Object.fromEntries(Object.entries(amounts).map(([name, amount]) => [name, String(amount)]));
    const namespaces = quota.status.namespaces?.map((entry: any) =>
      entry.namespace === namespace ? { namespace, status: { ...entry.status, used } } : entry,
    );
    this.#put(writer, { ...quota, status: { ...quota.status, ...(namespaces ? { namespaces } : { used }) } });
  }

  /** What the quota charges for the object now, worked out apart from the handler. */
  chargeOf({ kind, metadata, spec, status }: any): Amounts {
    const wanted = this.spec?.scopeSelector?.matchExpressions[0].values[0];
    if (wanted !== undefined && spec.priorityClassName !== wanted) return {};
    if (kind === "Service") return { services: 1 };
    const { deletionTimestamp, deletionGracePeriodSeconds: grace } = metadata;
    const isOver = grace === 0 || this.#scene.world.now > Date.parse(deletionTimestamp) + grace * 1000;
    if (isOver || status?.phase === "Succeeded") return {};
    return { pods: 1, cpu: Number(spec.containers[0].resources.requests.cpu) };
  }

  sum(objects: readonly any[], name: string): number {
    return objects.reduce((sum, object) => sum + (this.chargeOf(object)[name] ?? 0), 0);
  }

  #put(writer: string, quota: object): void {
    this.#writer = writer;
    this.#scene.server.put(quota);
    this.#writer = "shardloop";
  }

  /** At their least telling: a write to the status takes over all that others had written there. */
  #withManagedFields(quota: any): any {
    const before = this.quota;
    const subresource = isDeepStrictEqual(quota.spec, before?.spec) ? "status" : undefined;
    if (subresource && isDeepStrictEqual(quota.status, before.status)) return before;
    const kept = (before?.metadata.managedFields ?? []).filter(
      (entry: any) => entry.subresource !== subresource,
    );
    const time = timestampOf(this.#scene.world.now);
    return withMetadata(quota, { managedFields: [...kept, { manager: this.#writer, subresource, time }] });
  }
}
