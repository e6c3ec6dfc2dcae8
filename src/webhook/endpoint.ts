import { onAbort } from "../base/abort.ts";
import { systemClock as clock, sleep } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../engine/index.ts";
import { BundleKeeper, type BundleTarget } from "./bundle-keeper.ts";
import { type Identity, type IdentitySource, readClientCa } from "./identity.ts";
import { type ListenerOptions, listen } from "./listener.ts";

const TIMING = {
  checkMs: 500,
  /** For every API server to hear of a new `caBundle`, before the certificate in it is used. */
  settleMs: 2000,
  /** The same in a renewal, where nothing is waiting. */
  renewalSettleMs: 30_000,
  /** How long a replaced certificate stays trusted. Other replicas get new files up to minutes later. */
  retireMs: 600_000,
  /** How long a cluster that cannot be told of a certificate keeps the other clusters waiting at the start. */
  othersWaitMs: 10_000,
};

/** With this little left, the new certificate is used even if some cluster has not been told of it. */
const LAST_MOMENT_MS = 600_000;
const WITHDRAW_TIMEOUT_MS = 2000;

export interface EndpointOptions extends Pick<ListenerOptions, "host" | "port" | "route" | "clientNames"> {
  readonly source: IdentitySource;
  readonly clientCaFile?: string;
  readonly log: Logger;
  readonly timing?: Partial<typeof TIMING>;
}

export interface KeptBundle {
  /** Why it could not be kept at the last attempt, if so. */
  problem(): string | undefined;
  stop(): Promise<void>;
}

export interface Endpoint {
  readonly url: string;
  readonly port: number;
  /** Keeps the `caBundle` of one configuration, in any cluster. */
  keep(target: BundleTarget): KeptBundle;
  /** Call it once the first configurations are kept. It resolves when API servers trust this replica, or at `close`. */
  becomeReady(): Promise<void>;
  /** Why no review should be sent here yet, if so. */
  problem(): string | undefined;
  /** Goes on answering for `drainMs`, while callers learn that this replica is going. */
  close(drainMs?: number): Promise<void>;
}

/** A listener whose certificate is always in the `caBundle` before it is used. */
export async function serveEndpoint(options: EndpointOptions): Promise<Endpoint> {
  const { source, clientCaFile, log } = options;
  const timing = { ...TIMING, ...options.timing };
  const readClients = async (): Promise<string | undefined> =>
    clientCaFile === undefined ? undefined : readClientCa(clientCaFile);
  let [serving, clientCa] = await Promise.all([source(), readClients()]);
  let newest = serving;
  let isReady = false;
  const certificate = { cert: serving.cert, key: serving.key };
  const listener = await listen({ ...options, certificate, clientCa, isReady: () => isReady });
  const keepers = new Map<BundleKeeper, Promise<void>>();
  const all = (): BundleKeeper[] => [...keepers.keys()];
  const stopping = new AbortController();
  const replaced: { identity: Identity; at: number }[] = [];
  const publish = (to = all()): void => {
    const trust = newest === serving ? serving.trust : [...newest.trust, ...serving.trust];
    for (const keeper of to) keeper.trust(trust);
  };
  const waitingFor = (settleMs: number): BundleKeeper[] =>
    all().filter(
      ({ trustedSince }) => trustedSince === undefined || clock.monotonic() - trustedSince < settleMs,
    );

  async function becomeReady(): Promise<void> {
    const start = clock.monotonic();
    while (!stopping.signal.aborted) {
      const waiting = new Set(waitingFor(timing.settleMs).map(({ target }) => target.cluster));
      const servesSome = all().some(({ target }) => !waiting.has(target.cluster));
      isReady = waiting.size === 0 || (servesSome && clock.monotonic() - start > timing.othersWaitMs);
      if (isReady) return;
      await sleep(clock, Math.min(timing.checkMs, 50), stopping.signal);
    }
  }

  function renewIfTrusted(): void {
    const mustGo = serving.expiresAt - Date.now() < LAST_MOMENT_MS;
    if (newest === serving || (waitingFor(timing.renewalSettleMs).length > 0 && !mustGo)) return;
    listener.renew({ cert: newest.cert, key: newest.key }, clientCa);
    replaced.push({ identity: serving, at: clock.monotonic() });
    serving = newest;
    publish();
    log.info({ expires: new Date(serving.expiresAt).toISOString() }, "renewed the admission certificate");
  }

  async function lookForChanges(): Promise<void> {
    const next = await source(newest);
    if (next !== newest) {
      if (newest !== serving) replaced.push({ identity: newest, at: clock.monotonic() });
      newest = next;
      publish();
    }
    const clients = await readClients();
    if (clients !== clientCa) listener.renew({ cert: serving.cert, key: serving.key }, clients);
    clientCa = clients;
    if (newest.expiresAt < Date.now()) throw new Error("It has expired. Replace its files.");
  }

  async function keepRenewing(): Promise<void> {
    let lastFailure: string | undefined;
    while (!stopping.signal.aborted) {
      const failure = await lookForChanges().then(() => undefined, messageOf);
      if (failure !== undefined && failure !== lastFailure)
        log.warn({ error: failure }, "cannot renew the admission certificate; the old one stays in use");
      lastFailure = failure;
      renewIfTrusted();
      if (replaced[0] !== undefined && clock.monotonic() - replaced[0].at >= timing.retireMs) {
        const trust = replaced.shift()?.identity.trust ?? [];
        for (const keeper of all()) keeper.withdraw(trust);
      }
      await sleep(clock, timing.checkMs, stopping.signal);
    }
  }

  /** Only tidiness: the keys end with this process. */
  async function withdrawOwn(): Promise<void> {
    if (serving.isShared) return;
    const own = [newest, serving, ...replaced.map(({ identity }) => identity)].flatMap(({ trust }) => trust);
    await Promise.allSettled(
      all().map((keeper) => {
        keeper.trust([]);
        keeper.withdraw(own);
        return keeper.sync(AbortSignal.timeout(WITHDRAW_TIMEOUT_MS));
      }),
    );
  }

  const renewing = keepRenewing();
  let closed: Promise<void> | undefined;
  return {
    url: listener.url,
    port: listener.port,
    becomeReady,
    keep(target) {
      const [keeper, dropped] = [new BundleKeeper(target), new AbortController()];
      const stopListening = onAbort(stopping.signal, () => dropped.abort());
      publish([keeper]);
      const running = keeper.run(dropped.signal);
      keepers.set(keeper, running);
      return {
        problem: () => keeper.problem,
        stop() {
          stopListening();
          dropped.abort();
          keepers.delete(keeper);
          return running;
        },
      };
    },
    problem: () =>
      isReady
        ? undefined
        : (all().find(({ problem }) => problem)?.problem ?? "the API server does not trust this replica yet"),
    close(drainMs = 0) {
      closed ??= (async () => {
        listener.drain();
        if (isReady) await sleep(clock, drainMs);
        await listener.close();
        stopping.abort();
        await Promise.all([renewing, ...keepers.values()]);
        await withdrawOwn();
      })();
      return closed;
    },
  };
}
