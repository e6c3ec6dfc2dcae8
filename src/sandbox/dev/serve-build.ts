// The inside of one build's process. It imports everything at once, to have done so before a file is saved.
import { on } from "node:events";
import { messageOf, UsageError } from "../../base/errors.ts";
import { crdsOf } from "../../config/crd/generate.ts";
import { kindsServed } from "../../config/crd/kinds-served.ts";
import { loadConfig } from "../../config/load.ts";
import { toSettings } from "../../config/settings.ts";
import "../../config/user-module.ts";
import {
  type AdmissionPlan,
  type Engine,
  type Logger,
  listCheckpoints,
  modesOf,
  newRequest,
  type Observer,
  planAdmission,
  reachableShard,
} from "../../engine/index.ts";
import { requireAccess } from "../../ops/doctor/preflight.ts";
import type { LocalHooks } from "../../testing/local-hooks.ts";
import type { BuildOptions, FromBuild, ToBuild } from "./messages.ts";
import { stampOf } from "./stamps.ts";
import { type Target, targetOf } from "./target.ts";

const HOOKS_NOT_SERVED =
  "Admission hooks are only run over the objects that exist. For live requests, use --sandbox.";

const FLEET_NOT_USED =
  "The config's clusters are not used. To run explain or status on this store, give them a config without clusters.";

/** No save mends these. */
const IN_THE_FLAGS = ["CLUSTER_NEEDED", "CONTEXT_IN_FLEET"];

export interface BuildObserver extends Observer {
  /** What the admission hooks make of the objects that exist. */
  planned(plan: AdmissionPlan): void;
}

function send(message: FromBuild): Promise<unknown> {
  return new Promise((sent) => process.send?.(message, sent));
}

async function load(options: BuildOptions): Promise<Target> {
  const warnings: string[] = [];
  const { config, definitions } = await loadConfig(options.config, {
    onWarning: (message) => warnings.push(message),
    onFile: (path) => void send({ type: "file", path, stamp: stampOf(path) }),
  });
  const { mode, watchLabelSelector } = options;
  const whole = toSettings({ ...config, mode }, definitions, { watchLabelSelector });
  const target = await targetOf({ config, settings: whole }, options);
  const { settings, cluster } = target;
  const crds = crdsOf(kindsServed(whole));
  await requireAccess(settings, cluster);
  if (whole.fleet && options.sandbox) warnings.push(FLEET_NOT_USED);
  if (settings.admission && !options.sandbox) warnings.push(HOOKS_NOT_SERVED);
  await send({
    type: "loaded",
    server: cluster.server,
    modes: modesOf(settings),
    crds: crds.map(({ manifest }) => manifest),
    warnings: [...warnings, ...crds.flatMap((crd) => crd.warnings)],
  });
  return target;
}

/** The forwarder asks only if the code has changed, and even then an object waits out the last build's back-off. */
async function requestKnownObjects(engine: Engine): Promise<void> {
  const { settings, store, bus } = engine;
  for (const { name: handler } of settings.handlers.map(({ definition }) => definition)) {
    const requests = [];
    for await (const { object, shard } of listCheckpoints(store, handler))
      requests.push(
        newRequest(engine, { handler, object, shard: reachableShard(settings, shard) }, "manual"),
      );
    await bus.publish(requests);
  }
}

async function serveHooks(engine: Engine, { sandbox }: BuildOptions): Promise<LocalHooks | undefined> {
  if (!sandbox || engine.settings.admission === undefined) return undefined;
  const { serveLocalHooks } = await import("../../testing/local-hooks.ts");
  return serveLocalHooks(engine, { name: "shardloop-dev", admin: engine.cluster });
}

/** Loads, starts and stops when the parent says so. It never rejects. */
export async function serveBuild(log: Logger, observer: BuildObserver): Promise<void> {
  const inbox = on(process, "message");
  const next = async (): Promise<ToBuild> => (await inbox.next()).value[0];
  try {
    await send({ type: "waiting" });
    const first = await next();
    if (first.type !== "load") return;
    const parts = await load(first.options);
    if ((await next()).type !== "start") return;
    const running = await parts.start({ stateDir: first.options.stateDir, log, observer });
    await requestKnownObjects(running.engine);
    const hooks = await serveHooks(running.engine, first.options);
    await send({ type: "started" });
    if (parts.settings.admission) void planAdmission(running.engine).then((plan) => observer.planned(plan));
    await Promise.race([running.done, next()]);
    await hooks?.close();
    await running.stop();
  } catch (error) {
    const inProject = error instanceof UsageError && !IN_THE_FLAGS.includes(error.code);
    await send({
      type: "failed",
      message: messageOf(error),
      inProject,
      inFlags: error instanceof UsageError && !inProject,
    });
  }
}
