import { ConfigMap, defineAdmission } from "../../../src/api/index.ts";
import { type Clock, sleep } from "../../../src/base/clock.ts";
import { hooksOf } from "../../../src/config/hooks.ts";
import { Reviewer, readReviews, type Store, silentLogger } from "../../../src/engine/index.ts";
import { pause, resume } from "../../../src/ops/pause/pause.ts";
import { assertion } from "../assertion.ts";
import { NO_FAULTS, Process } from "../process.ts";
import type { Scene } from "../scene.ts";

/** `--with` takes it first. */
export const ADMISSION_RUN = "admission";

const IN_TIME = assertion(12, "a review is answered before the server's timeout");
const EXEMPT = assertion(12, "an exempt request passes");
const UNENFORCED = assertion(12, "observe mode and a pause allow everything");
const ENFORCED = assertion(12, "the policy or failurePolicy decides, whatever the store does");
const COUNTED = assertion(12, "each review is counted once");

const BUSY_MS = 40_000;
const TIMEOUT_MS = 3000;
const PATH = "/mutate/policy";
const CONDUCTS = ["allows", "patches", "denies", "throws", "hangs"] as const;

function policyOn(clock: Clock) {
  return defineAdmission({
    name: "policy",
    for: ConfigMap,
    operations: ["CREATE", "UPDATE"],
    timeout: "10s",
    async mutate({ data }) {
      await sleep(clock, Number(data?.takesMs));
      if (data?.conduct === "throws") throw new Error("broken");
      if (data?.conduct === "hangs") await new Promise(() => {});
      if (data?.conduct === "denies") return { deny: "no" };
      return data?.conduct === "patches" ? { patch: { data: { seen: "yes" } } } : {};
    },
  });
}

/** Replicas answer reviews while the store fails or hangs, and an operator pauses the policy. */
export async function runAdmission({ world, store }: Scene): Promise<void> {
  const mode = world.pick(["apply", "apply", "apply", "observe"] as const);
  const failurePolicy = world.pick(["Ignore", "Fail"] as const);
  const isStoreSound = world.random() < 0.4;
  const chances = isStoreSound ? NO_FAULTS : { ...NO_FAULTS, throttle: 0.1, lostReply: 0.3, slow: 0.1 };
  const awayFrom = world.now + world.pick([0, world.between(0, BUSY_MS)]);
  const awayUntil = isStoreSound ? awayFrom : awayFrom + world.between(5000, 30_000);

  function engineOf(process: Process, isStruck: boolean): any {
    async function call<T>(effect: () => Promise<T>): Promise<T> {
      if (!isStruck || world.now < awayFrom || world.now >= awayUntil) return process.call(effect);
      world.count("store away");
      await sleep(process.clock, world.pick([0, awayUntil - world.now]));
      throw new Error("the store is away");
    }
    const reached: Store = {
      get: (key) => call(() => store.get(key)),
      list: (partition, query) => call(() => store.list(partition, query)),
      put: (key, write) => call(() => store.put(key, write)),
      delete: (key, revision) => call(() => store.delete(key, revision)),
    };
    const hooks = hooksOf(policyOn(process.clock), undefined, mode);
    const admission = { hooks, failurePolicy, exemptNamespaces: ["kube-system"] };
    const settings = { handlers: [], namespaces: {}, requestsPerSecond: 500, admission };
    return { settings, store: reached, clock: process.clock, log: silentLogger, observer: {} };
  }

  const replicas = ["one", "two"].map(
    (name) => new Reviewer(engineOf(new Process(world, name, chances), true)),
  );
  for (const replica of replicas) replica.start();

  let phase: "before" | "changing" | "paused" | "resumed" = "before";
  const operator = engineOf(new Process(world, "command"), false);
  world.after(world.between(0, BUSY_MS), async () => {
    phase = "changing";
    await pause(operator, world.pick([undefined, "policy"]));
    phase = "paused";
    await sleep(operator.clock, 10_000);
    phase = "changing";
    await resume(operator);
    phase = "resumed";
  });

  let seen = 0;
  async function send(uid: string): Promise<void> {
    const conduct = world.pick([...CONDUCTS]);
    const way = world.pick(["plain", "plain", "plain", "in kube-system", "terminating"]);
    const namespace = way === "in kube-system" ? "kube-system" : "shop";
    const deletionTimestamp = way === "terminating" ? "2027-01-01T00:00:00Z" : undefined;
    const data = { conduct, takesMs: String(world.between(0, 500)) };
    const object = { metadata: { namespace, name: uid, deletionTimestamp }, data };
    const resource = { version: "v1", resource: "configmaps" };
    const request = {
      uid,
      resource,
      namespace,
      operation: "UPDATE",
      userInfo: {},
      object,
      oldObject: object,
    };
    const body = JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
    // A replica that cannot read the store goes by the pauses that it last read.
    const known = phase === "before" || isStoreSound ? phase : "changing";
    const what = `${uid}, ${way}, which the policy ${conduct}`;
    if (way === "plain") seen++;

    const answered = world.after(TIMEOUT_MS, () => world.violate(IN_TIME, what));
    const reply = await world.pick(replicas).answer({ path: PATH, body, timeoutMs: TIMEOUT_MS });
    answered();
    const { allowed, patch } = JSON.parse(reply.body).response;
    const got = allowed ? (patch ? "patched" : "allowed") : "refused";
    world.trace(() => `${what}: ${got}`);
    const onFailure = failurePolicy === "Fail" ? "refused" : "allowed";
    const enforced = {
      allows: "allowed",
      patches: "patched",
      denies: "refused",
      throws: onFailure,
      hangs: onFailure,
    };
    const expect = (rule: string, wanted: string) =>
      got === wanted || world.violate(rule, `${what}, was ${got}`);
    if (way !== "plain") expect(EXEMPT, "allowed");
    else if (mode === "observe" || known === "paused") expect(UNENFORCED, "allowed");
    else if (known !== "changing") expect(ENFORCED, enforced[conduct]);
  }
  for (let n = 0; n < 40; n++) world.after(world.between(0, BUSY_MS), () => void send(`review-${n}`));

  await world.runFor(Math.max(BUSY_MS, awayUntil - world.now));
  world.faulty = false;
  await world.runFor(30_000);
  const { outcomes } = await readReviews(store, PATH, world.now);
  const counted = Object.values(outcomes).reduce((sum, count) => sum + count);
  if (counted !== seen) world.violate(COUNTED, `${counted} of ${seen} are in the store`);
}
