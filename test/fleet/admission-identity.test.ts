import { expect, it, vi } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import {
  bindCluster,
  changePauses,
  FirstCluster,
  listMembers,
  Reviewer,
  silentLogger,
} from "../../src/engine/index.ts";
import { FleetReviewers } from "../../src/runtime/aws/fleet/admission.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";
import { unknownPathLog } from "../../src/webhook/paths.ts";
import { aPolicy, aReview, settingsOf } from "../engine/admission/support.ts";

/** The installation is named prod. A cluster whose uid is undefined is down. */
function aFleet(uids: Record<string, string | undefined>, policy = aPolicy()) {
  const time = { now: 0 };
  const clock = { ...systemClock, now: () => time.now };
  const clusters = Object.keys(uids).map((name) => ({ name, context: name }));
  const settings = settingsOf([policy], { cluster: { name: "prod" }, clusters });
  const connect = async ({ name }: any): Promise<any> => ({
    get: async () => (uids[name] ? { metadata: { uid: uids[name] } } : Promise.reject(new Error("down"))),
    close: async () => {},
  });
  return { time, settings, clock, connect, store: new MemoryStore(clock), log: silentLogger };
}

const bind = (fleet: ReturnType<typeof aFleet>) =>
  bindCluster({ ...fleet, cluster: { get: async () => ({ metadata: { uid: "first" } }) } as any });

it.each([
  { when: "it has the installation's name", uids: { prod: "first", us: undefined }, first: "prod" },
  { when: "another has that name", uids: { prod: "other", eu: "first" }, first: "eu" },
  { when: "it was left out", uids: { prod: "other" }, first: null },
  { when: "it may be the one that is down", uids: { prod: undefined, us: "other" }, first: undefined },
  { when: "the store began as a fleet's", uids: { prod: "first" }, isNew: true, first: null },
])("takes $first for the cluster that a fleet grew from when $when", async ({ uids, isNew, first }) => {
  const fleet = aFleet(uids);
  if (!isNew) await bind(fleet);
  expect(await new FirstCluster(fleet).name(5000)).toBe(first);
});

it("answers a function's old path by the first cluster's own records, before any name is pinned", async () => {
  const fleet = aFleet({ prod: "other", eu: "first" });
  await bind(fleet);
  await changePauses(fleet, () => ({ p: { at: 1 } }));
  const { route } = new FleetReviewers({ ...fleet, observer: {} });
  const isAllowed = async (whole: string) => {
    const { reviewer, path }: any = await route(whole, 5000);
    const { body } = await reviewer.answer({ path, body: aReview(), awaitPauses: (read: unknown) => read });
    return JSON.parse(body).response.allowed;
  };
  expect([await isAllowed("/validate/p"), await isAllowed("/clusters/prod/validate/p")]).toEqual([
    true,
    false,
  ]);
});

it("remembers the first cluster while the store is away, and does not guess it", async () => {
  const fleet = aFleet({ prod: "first" });
  await bind(fleet);
  const first = new FirstCluster(fleet);
  await first.name(5000);
  const get = vi.spyOn(fleet.store, "get").mockRejectedValue(new Error("away"));
  fleet.time.now += 60_000;
  await first.name(5000);
  expect(get).toHaveBeenCalled();
  expect([await new FirstCluster(fleet).name(5000), await first.name(5000)]).toEqual([undefined, "prod"]);
});

it.each([
  { sideEffects: true, allowed: [false, false, true, true, false] },
  { sideEffects: false, allowed: [false, false, false, false, false] },
])(
  "only observes in a rebuilt cluster if a hook has side effects: $sideEffects",
  async ({ sideEffects, allowed }) => {
    const uids: Record<string, string | undefined> = { eu: "old" };
    const fleet = aFleet(uids, aPolicy({ sideEffects }));
    const [member] = await listMembers(fleet);
    const reviewer = new Reviewer({
      ...fleet,
      ...member!,
      cluster: await member!.connect({ pin: true }),
      observer: {},
    });
    const answers = [];
    for (const uid of ["old", undefined, "rebuilt", undefined, "old"]) {
      uids.eu = uid;
      fleet.time.now += 30_000;
      const { body } = await reviewer.answer({ path: "/validate/p", body: aReview() });
      answers.push(JSON.parse(body).response.allowed);
    }
    expect(answers).toEqual(allowed);
  },
);

it("logs one unknown path a minute, and only what could be a hook's", () => {
  const [warn, time] = [vi.fn(), { now: 0 }];
  const logUnknown = unknownPathLog({ ...silentLogger, warn }, { now: () => time.now });
  for (const path of ["/favicon.ico", "/validate/a b", "/base/clusters/eu/mutate/p", "/validate/q"])
    logUnknown(path);
  time.now = 60_000;
  logUnknown("/validate/r");
  expect(warn.mock.calls.map(([{ path }]) => path)).toEqual(["/clusters/eu/mutate/p", "/validate/r"]);
});
