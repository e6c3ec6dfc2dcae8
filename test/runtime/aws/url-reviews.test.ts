import { describe, expect, it } from "vitest";
import { admissionEventSchema } from "../../../events/function-url.ts";
import { systemClock } from "../../../src/base/clock.ts";
import { changePauses, MAX_REVIEW_BYTES } from "../../../src/engine/index.ts";
import { readReviews } from "../../../src/engine/records/reviews.ts";
import { LONGEST_WAIT_MS, REST_MS } from "../../../src/runtime/aws/host/store-waits.ts";
import { PROMPT_SAVES_PER_MINUTE, UrlReviews } from "../../../src/runtime/aws/host/url-reviews.ts";
import { urlEvent } from "../../../src/sandbox/aws/function-url.ts";
import { MemoryStore } from "../../../src/testing/memory-store.ts";
import { aPolicy, aReview, aReviewer } from "../../engine/admission/support.ts";

/** An instance whose wall clock moves only when told to. While its store hangs, a wait for it runs out at once. */
function anInstance(validate: () => unknown = () => ({ deny: "no" })) {
  const state = { now: 1.8e12, hangs: false, calls: [] as string[], waits: 0, timers: [] as number[] };
  const clock = {
    ...systemClock,
    now: () => state.now,
    after(ms: number, callback: () => void) {
      state.timers.push(ms);
      const runsOut = state.hangs && ms === LONGEST_WAIT_MS;
      if (runsOut) state.waits++;
      return systemClock.after(runsOut ? 0 : ms, callback);
    },
  };
  const memory = new MemoryStore(clock);
  const counted =
    (name: "get" | "put") =>
    (...args: unknown[]) => {
      state.calls.push(name);
      return state.hangs ? new Promise(() => {}) : (memory[name] as any)(...args);
    };
  const store = { get: counted("get"), put: counted("put") };
  const { reviewer, path } = aReviewer(aPolicy({ validate }), {}, { clock, store });
  const reviews = new UrlReviews(clock, async (path) => ({ reviewer, path }));
  function send({ body = aReview(), type = "application/json", ago = 0, ...rest }: any = {}) {
    const request = { method: "POST", url: `${path}?timeout=5s`, headers: { "content-type": type }, ...rest };
    const event = urlEvent({ ...request, body: Buffer.from(body) }, state.now - ago);
    return reviews.answer(admissionEventSchema.parse(event) as any, state.now + 15_000);
  }
  const isAllowed = async (request?: object) => JSON.parse((await send(request)).body).response.allowed;
  const saved = async () => (await readReviews(memory, path, state.now)).outcomes;
  return { state, storage: { store: memory, clock }, send, isAllowed, saved };
}

describe("the admission function", () => {
  it.each([
    { what: "junk", request: { body: "{" }, status: 400 },
    { what: "no body", request: { body: "" }, status: 400 },
    { what: "bytes", request: { body: [0xff, 0], type: "image/png" }, status: 400 },
    { what: "a huge body", request: { body: " ".repeat(MAX_REVIEW_BYTES + 1) }, status: 413 },
    { what: "another path", request: { url: "/__proto__" }, status: 404 },
    { what: "a GET", request: { method: "GET" }, status: 405 },
    { what: "a health check", request: { method: "GET", url: "/healthz" }, status: 200 },
  ])("answers $what with $status, and no call to the table", async ({ request, status }) => {
    const { send, state } = anInstance();
    expect((await send(request)).statusCode).toBe(status);
    expect(state.calls).toEqual([]);
  });

  it("reads a body that Lambda has encoded", async () => {
    expect(await anInstance().isAllowed({ type: "application/octet-stream" })).toBe(false);
  });

  it("obeys a pause that was made while it was frozen", async () => {
    const { isAllowed, state, storage } = anInstance();
    expect(await isAllowed()).toBe(false);
    await changePauses(storage, () => ({ p: { at: state.now, since: state.now, reason: "test" } as any }));
    state.now += 60_000;
    expect(await isAllowed()).toBe(true);
  });

  it("has saved each refusal when it answers, short of a flood", async () => {
    const { send, saved } = anInstance();
    for (let sent = 1; sent <= PROMPT_SAVES_PER_MINUTE + 5; sent++) {
      await send();
      expect((await saved()).refused).toBe(Math.min(sent, PROMPT_SAVES_PER_MINUTE));
    }
  });

  it("makes no call for most of the reviews that it allows, and saves their count later", async () => {
    const { send, saved, state } = anInstance(() => ({}));
    await send();
    state.calls.length = 0;
    for (let sent = 0; sent < 5; sent++) await send();
    expect(state.calls).toEqual([]);
    state.now += 10_000;
    await send();
    expect((await saved()).allowed).toBe(7);
  });

  it("waits once for a table that hangs, and then not for a while", async () => {
    const { isAllowed, state } = anInstance();
    state.hangs = true;
    for (let sent = 0; sent < 5; sent++, state.now += 2000) expect(await isAllowed()).toBe(false);
    expect(state.waits).toBe(1);
    state.now += REST_MS;
    await isAllowed();
    expect(state.waits).toBe(2);
  });

  it("takes a cold start off the hook's time", async () => {
    const { send, state } = anInstance();
    await send({ ago: 4000 });
    expect(Math.max(...state.timers)).toBeLessThan(1000);
  });
});
