import { timestampOf } from "../../../src/kube/objects.ts";
import { withMetadata } from "../kinds.ts";
import type { Scene } from "../scene.ts";
import type { StoredQuota } from "./stored-quota.ts";

/** What happened to a create. */
export interface Admission {
  readonly object: any;
  /** When admission saw it, and the names that it charged. */
  readonly at: number;
  readonly charged: readonly string[];
  readonly fate: "prompt" | "slow" | "failed";
  storedAt?: number;
}

/** The people who create and delete things, and the API server's admission between them and storage. */
export class Tenants {
  /** The chance of each, per create or deletion. */
  readonly chances = { failed: 0, slow: 0, stuck: 0 };
  readonly inFlight = new Set<Admission>();
  /** By the object's name. */
  readonly admissions = new Map<string, Admission>();
  /** The least time that a create takes. Over the gap between two, something is always in flight. */
  leastStoringMs = 1;
  isApiDown = false;
  onFailed = (_admission: Admission): void => {};
  readonly #scene: Scene;
  readonly #storedQuota: StoredQuota;
  #made = 0;

  constructor(scene: Scene, storedQuota: StoredQuota) {
    this.#scene = scene;
    this.#storedQuota = storedQuota;
  }

  stored(namespace: string): any[] {
    const { server } = this.#scene;
    return [...server.all("Pod"), ...server.all("Service")].filter(
      ({ metadata }) => metadata.namespace === namespace,
    );
  }

  create(namespace: string): void {
    const { world } = this.#scene;
    const requests = { cpu: String(world.between(1, 3)) };
    const isPod = world.random() < 0.85;
    const object = {
      apiVersion: "v1",
      kind: isPod ? "Pod" : "Service",
      metadata: {
        namespace,
        name: `made-${this.#made++}`,
        creationTimestamp: timestampOf(world.now),
        finalizers: ["kubelet"],
      },
      spec: isPod
        ? { priorityClassName: world.pick(["high", "low"]), containers: [{ resources: { requests } }] }
        : {},
    };
    world.after(world.between(0, 20), () => this.#admit(object));
  }

  /** Ends one object, by any of the ways that there are. */
  end(namespace: string): void {
    const { world, server } = this.#scene;
    const object = world.pick(this.stored(namespace).filter(({ metadata }) => !metadata.deletionTimestamp));
    if (object === undefined || this.isApiDown) return;
    const markDeleted = (pod: any, seconds: number) =>
      server.put(
        withMetadata(pod, {
          deletionTimestamp: timestampOf(world.now + seconds * 1000),
          deletionGracePeriodSeconds: seconds,
        }),
      );
    if (object.kind === "Service") return void server.remove(withMetadata(object, { finalizers: [] }));
    if (world.strikes("stuck pod", this.chances.stuck)) return void markDeleted(object, world.between(1, 5));
    const last =
      world.random() < 0.2
        ? server.put({ ...object, status: { phase: "Succeeded" } })
        : markDeleted(object, 0);
    server.remove(withMetadata(last, { finalizers: [] }));
  }

  #admit(object: any): void {
    const { world, server } = this.#scene;
    const storedQuota = this.#storedQuota;
    if (this.isApiDown) return;
    const { namespace, name } = object.metadata;
    const used = storedQuota.usedIn(namespace) ?? {};
    const charge = Object.entries(storedQuota.chargeOf(object)).filter(([resource]) => resource in used);
    for (const [resource, amount] of charge) used[resource]! += amount;
    if (charge.length > 0) storedQuota.setUsed("kube-apiserver", namespace, used);

    const fails = world.strikes("failed create", this.chances.failed);
    const fate = fails ? "failed" : world.strikes("slow create", this.chances.slow) ? "slow" : "prompt";
    const admission: Admission = {
      object,
      at: world.now,
      charged: charge.map(([resource]) => resource),
      fate,
    };
    this.admissions.set(name, admission);
    if (fate === "failed") return void this.onFailed(admission);
    this.inFlight.add(admission);
    const promptMs = world.between(
      this.leastStoringMs,
      world.random() < 0.3 ? 1000 : this.leastStoringMs + 30,
    );
    world.after(fate === "slow" ? world.between(1001, 8000) : promptMs, () => {
      if (!this.inFlight.delete(admission)) return;
      admission.storedAt = world.now;
      server.put(object);
    });
  }
}
