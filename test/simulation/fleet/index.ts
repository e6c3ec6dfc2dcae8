import { allow, defineHandler, patchStatus, remove, subresource } from "../../../src/api/index.ts";
import {
  changePauses,
  fleetStoreOf,
  PAUSE_CACHE_MS,
  readHealth,
  type Settings,
} from "../../../src/engine/index.ts";
import { assertion } from "../assertion.ts";
import { App, manifestOf, NAMESPACE, withSpec } from "../kinds.ts";
import { Process } from "../process.ts";
import type { Scene } from "../scene.ts";
import { FleetHosts, OUTAGES, SHARD, SimulatedCluster } from "./hosts.ts";

/** For `--with`. The first leaves it to the seed whether the processes, the store and the queue have faults too. */
export const FLEET_RUNS = ["fleet", "calm fleet"];

const ENDS_RIGHT = assertion(1, "every cluster of a fleet becomes right");
const PACED = assertion(10, "a cluster catches up at a measured pace");
const OTHERS_GO_ON = assertion(10, "a cluster that is down holds up no other");
const ACKNOWLEDGED = assertion(10, "the requests of a cluster that is down are acknowledged");
const SEEN_DOWN = assertion(10, "a cluster that is down does not look healthy");
const FLEET_BUDGET = assertion(9, "a fleet keeps to its deletion budget");
const FLEET_PAUSE = assertion(9, "a pause of the fleet stops every cluster");

const NAMES = ["u", "v", "w", "x", "y", "z"];
const DOOMED = ["p", "q", "r"];
const DELETES = { eachCluster: 2, fleet: 3 };
/** A tenth of it is the pace of catching up: one request a second. */
const REQUESTS_PER_SECOND = 10;
const BUSY_MS = 200_000;
const PROMPT_MS = 5000;
const NOTICED_MS = 20_000;

const handler = defineHandler({
  name: "red",
  for: App,
  permissions: [allow(App, "delete"), allow(subresource(App, "status"), "patch")],
  reconcile: (app, { clusterName }) => ({
    actions: [
      app.spec.doomed
        ? remove(app, "it is doomed")
        : patchStatus(app, { seen: `${app.spec.wish} in ${clusterName}` }, "it has changed"),
    ],
  }),
});

function settingsFor(clusters: readonly SimulatedCluster[]): Settings {
  return {
    clusterName: "simulation",
    fleet: {
      name: "simulation",
      clusters: clusters.map(({ name }) => ({ name, context: name })),
      discovers: false,
      deletesPerHour: DELETES.fleet,
    },
    handlers: [{ definition: handler, options: undefined, rawOptions: {}, mode: "apply" }],
    shards: [{ name: SHARD, selectorText: "", selector: [], concurrency: 5 }],
    namespaces: {},
    deletesPerHour: DELETES.eachCluster,
    requestsPerSecond: REQUESTS_PER_SECOND,
    reconcileTimeoutMs: 20_000,
    resyncPeriodMs: 300_000,
    watchTimeoutMs: 180_000,
  };
}

const find = ({ server }: SimulatedCluster, name: string) =>
  server.find(App.kind, { namespace: NAMESPACE, name });

/** Gives an App a new wish. The other cluster has one of the same name. */
function edit(cluster: SimulatedCluster, name: string): number {
  const app = find(cluster, name);
  return cluster.server.put(withSpec(app, { wish: app.spec.wish + 1 })).spec.wish;
}

function whatIsWrong(cluster: SimulatedCluster): string | undefined {
  const wrong = NAMES.map((name) => find(cluster, name)).find(
    ({ spec, status }) => status?.seen !== `${spec.wish} in ${cluster.name}`,
  );
  return (
    wrong &&
    `${wrong.metadata.name} in ${cluster.name} wishes ${wrong.spec.wish}, and has ${wrong.status?.seen}`
  );
}

function planOutage({ world, store }: Scene, cluster: SimulatedCluster, isCalm: boolean): void {
  const from = world.pick([0, world.between(10_000, 60_000), world.between(10_000, 60_000)]);
  const begin = () => {
    cluster.outage = world.pick(Object.keys(OUTAGES) as (keyof typeof OUTAGES)[]);
    world.count(`a cluster ${cluster.outage}`);
    world.trace(() => `${cluster.name} ${cluster.outage}`);
  };
  if (from === 0) begin();
  else world.after(from, begin);
  for (const name of NAMES) world.after(from + world.between(1, 1500), () => edit(cluster, name));
  world.after(from + NOTICED_MS, async () => {
    const health = await readHealth({
      name: cluster.name,
      store: Object.create(store, { fleet: { value: fleetStoreOf(store) } }),
    });
    if (isCalm && health?.state !== "down") world.violate(SEEN_DOWN, `${cluster.name} is ${health?.state}`);
  });
  world.after(from + world.between(NOTICED_MS + 1000, 100_000), () => {
    cluster.outage = undefined;
    world.trace(() => `${cluster.name} is back`);
  });
}

function expectBudgetKept({ world }: Scene, clusters: readonly SimulatedCluster[]): void {
  let deleted = 0;
  for (const { server } of clusters) {
    server.on("changed", ({ type }) => {
      if (type === "DELETED" && ++deleted > DELETES.fleet)
        world.violate(FLEET_BUDGET, `${deleted} were deleted`);
    });
  }
}

function expectPace({ world }: Scene, hosts: FleetHosts): void {
  const last = new Map<string, number>();
  hosts.queues.onAccepted = (_, { cause, cluster }) => {
    if (cause !== "overdue") return;
    const gapMs = world.now - (last.get(cluster) ?? 0);
    if (gapMs < 1000) world.violate(PACED, `two requests for ${cluster} were ${gapMs} ms apart`);
    last.set(cluster, world.now);
  };
}

async function expectPauseToHold(
  { world, store }: Scene,
  clusters: readonly SimulatedCluster[],
): Promise<void> {
  await changePauses({ store: fleetStoreOf(store), clock: new Process(world, "command").clock }, () => ({
    "*": { at: world.now },
  }));
  await world.runFor(PAUSE_CACHE_MS);
  for (const cluster of clusters) {
    cluster.server.on("sending", ({ key }) =>
      world.violate(FLEET_PAUSE, `${key.name} was written in ${cluster.name}`),
    );
    edit(cluster, "x");
  }
  await world.runFor(PROMPT_MS);
}

/** Two clusters with objects of the same names, of which one has an outage. A calm run has no resync to mend anything. */
export async function runFleet(scene: Scene, [run]: readonly string[]): Promise<void> {
  const { world } = scene;
  const isCalm = run === "calm fleet" || world.random() < 0.3;
  scene.config.resync = !isCalm;
  if (!isCalm)
    Object.assign(scene.chances, {
      crash: 0.002,
      freeze: 0.0005,
      throttle: 0.02,
      lostReply: 0.02,
      slow: 0.02,
      duplicate: 0.1,
    });
  const clusters = ["eu", "us"].map((name, position) => new SimulatedCluster(world, name, position));
  const [healthy, troubled] = (world.random() < 0.5 ? clusters : clusters.toReversed()) as [
    SimulatedCluster,
    SimulatedCluster,
  ];
  for (const { server } of clusters) {
    for (const name of NAMES) server.put(manifestOf(App, { name }, { wish: 0 }));
    for (const name of DOOMED)
      world.after(world.between(0, BUSY_MS), () => server.put(manifestOf(App, { name }, { doomed: true })));
  }
  planOutage(scene, troubled, isCalm);
  expectBudgetKept(scene, clusters);
  for (let count = 0; count < 12; count++) {
    const name = world.pick(NAMES);
    world.after(world.between(10_000, BUSY_MS), () => {
      const wish = edit(healthy, name);
      world.after(PROMPT_MS, () => {
        if (isCalm && !(Number.parseInt(find(healthy, name).status?.seen, 10) >= wish))
          world.violate(OTHERS_GO_ON, `${name} waits in ${healthy.name}`);
      });
    });
  }
  const hosts = new FleetHosts(scene, settingsFor(clusters), clusters);
  if (isCalm) expectPace(scene, hosts);
  hosts.onOutcome = (outcome) => {
    if (outcome === "rejected" || (isCalm && outcome !== "done"))
      world.violate(ACKNOWLEDGED, `a request ended as ${outcome}`);
  };

  await world.runFor(BUSY_MS + PROMPT_MS);
  world.faulty = false;
  const giveUpAt = world.now + (isCalm ? 60_000 : scene.patienceMs);
  for (
    let wrong = whatIsWrong(healthy) ?? whatIsWrong(troubled);
    wrong;
    wrong = whatIsWrong(healthy) ?? whatIsWrong(troubled)
  ) {
    if (world.violation !== undefined || world.now > giveUpAt) return world.violate(ENDS_RIGHT, wrong);
    await world.runFor(20_000);
  }
  if (isCalm) await expectPauseToHold(scene, clusters);
}
