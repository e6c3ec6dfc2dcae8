import type { X509Certificate } from "node:crypto";
import { onAbort } from "../base/abort.ts";
import { backoff, systemClock as clock, sleep } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../engine/index.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasStatus } from "../kube/errors.ts";
import type { ResourceType } from "../kube/objects.ts";
import { type BundleChange, includes, nextBundle } from "./ca-bundle.ts";
import { byName, readConfiguration, type StoredConfiguration } from "./configurations.ts";

/** Also the longest that a silent watch or a restored etcd goes unnoticed. */
const READ_EVERY_MS = 30_000;
const RETRY = { firstMs: 100, maxMs: 5000 };
/** More writes than this, with no quiet spell between, mean that something else keeps undoing them. */
const QUICK_WRITES = 10;

export interface BundleTarget {
  readonly cluster: Cluster;
  readonly type: ResourceType;
  readonly name: string;
  readonly log: Logger;
}

function withChange(stored: StoredConfiguration, change: BundleChange): StoredConfiguration | undefined {
  const webhooks = stored.webhooks?.map((webhook) => {
    const caBundle = nextBundle(webhook.clientConfig.caBundle, change);
    return caBundle === undefined
      ? webhook
      : { ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } };
  });
  return webhooks?.some((webhook, at) => webhook !== stored.webhooks?.[at])
    ? { ...stored, webhooks }
    : undefined;
}

/** Keeps this replica's certificates in every `caBundle` of one webhook configuration, which it never creates. */
export class BundleKeeper {
  readonly target: BundleTarget;
  /** By the monotonic clock. Undefined until all that `trust` last named is in the configuration. */
  trustedSince: number | undefined;
  /** Why the last attempt failed, if it did. */
  problem: string | undefined;
  #change: BundleChange = { trust: [], withdraw: [] };
  #round = new AbortController();
  #wasAbsent = false;
  #writes = 0;

  constructor(target: BundleTarget) {
    this.target = target;
  }

  trust(trust: readonly X509Certificate[]): void {
    if (!trust.every((one) => includes(this.#change.trust, one))) this.trustedSince = undefined;
    this.#change = { ...this.#change, trust };
    this.#round.abort();
  }

  /** Once only: a replica that still uses a shared authority adds it again, and must not be fought. */
  withdraw(certificates: readonly X509Certificate[]): void {
    this.#change = { ...this.#change, withdraw: [...this.#change.withdraw, ...certificates] };
    this.#round.abort();
  }

  async run(stop: AbortSignal): Promise<void> {
    for (let failures = 0; !stop.aborted; ) {
      const round = new AbortController();
      this.#round = round;
      const cleanUps = [onAbort(stop, () => round.abort()), clock.after(READ_EVERY_MS, () => round.abort())];
      try {
        const resourceVersion = await this.sync(round.signal);
        await this.#awaitChange(resourceVersion, round.signal);
        failures = 0;
      } catch (error) {
        if (round.signal.aborted) continue;
        // A watch that is cut or expires is routine.
        if (++failures > 1) this.#report(error);
        await sleep(clock, backoff(clock, failures, RETRY), round.signal);
      } finally {
        for (const cleanUp of cleanUps) cleanUp();
      }
    }
  }

  /** Writes until the configuration is as wanted, and gives the version to watch from. */
  async sync(signal: AbortSignal): Promise<string> {
    const { cluster, type, name, log } = this.target;
    for (const change = this.#change; ; ) {
      const { configuration, resourceVersion } = await readConfiguration(cluster, type, name, signal);
      const next = configuration && withChange(configuration, change);
      if (next === undefined) {
        if (change === this.#change) this.#synced(configuration === undefined);
        return resourceVersion;
      }
      if (this.#writes === QUICK_WRITES)
        log.warn(
          { kind: type.kind, name },
          "something else keeps changing the caBundle; leave it to shardloop",
        );
      if (this.#writes >= QUICK_WRITES)
        await sleep(clock, backoff(clock, this.#writes - QUICK_WRITES, RETRY), signal);
      try {
        await cluster.update(type, next, { signal });
        this.#writes++;
        log.debug({ kind: type.kind, name }, "updated the caBundle");
      } catch (error) {
        if (!hasStatus(error, 404, 409)) throw error;
        await sleep(clock, backoff(clock, 1, RETRY), signal);
      }
    }
  }

  #synced(isAbsent: boolean): void {
    const { type, name, log } = this.target;
    if (isAbsent && !this.#wasAbsent && this.#change.trust.length > 0) {
      const message =
        'no hook is called until its configuration exists; apply what "shardloop manifests" prints';
      log.warn({ kind: type.kind, name }, message);
    }
    this.#wasAbsent = isAbsent;
    this.#change = { ...this.#change, withdraw: [] };
    this.problem = undefined;
    // With no configuration, no API server has anything to catch up with.
    this.trustedSince ??= isAbsent ? Number.NEGATIVE_INFINITY : clock.monotonic();
  }

  async #awaitChange(resourceVersion: string, signal: AbortSignal): Promise<void> {
    const { cluster, type, name } = this.target;
    const timeoutSeconds = (2 * READ_EVERY_MS) / 1000;
    const cancel = clock.after(READ_EVERY_MS / 3, () => {
      this.#writes = 0;
    });
    try {
      for await (const event of cluster.watch(type, {
        ...byName(name),
        resourceVersion,
        timeoutSeconds,
        signal,
      }))
        if (event.type !== "BOOKMARK") return;
      await sleep(clock, RETRY.firstMs, signal);
    } finally {
      cancel();
    }
  }

  #report(error: unknown): void {
    const { type, name, log } = this.target;
    const problem = `cannot keep the caBundle of ${type.kind} ${name}: ${messageOf(error)}`;
    if (problem !== this.problem)
      log.error({ kind: type.kind, name, error: messageOf(error) }, "cannot keep the caBundle; trying again");
    this.problem = problem;
  }
}
