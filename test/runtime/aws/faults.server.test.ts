import { DeleteEventBusCommand } from "@aws-sdk/client-eventbridge";
import { describe, expect, it } from "vitest";
import { envelopeOf } from "../../../events/envelope.ts";
import type { Delivery, DeliveryOutcome } from "../../../src/engine/bus.ts";
import { silentLogger } from "../../../src/engine/logger.ts";
import { consumeBatch } from "../../../src/runtime/aws/batch.ts";
import { queueEvent } from "../../../src/sandbox/aws/poller.ts";
import { awsFailure } from "../../../src/sandbox/aws/proxy.ts";
import { aRequest, aStack, names, on, receiveAll, sendRaw, useMoto } from "./support.ts";

const moto = useMoto();
type Stack = Awaited<ReturnType<typeof aStack>>;

const nameIn = (entry: { Detail: string }): string => JSON.parse(entry.Detail).object.name;
const bodyOf = (name: string): string => JSON.stringify(envelopeOf(aRequest(name)));

async function queued({ own }: Stack): Promise<string[]> {
  return (await receiveAll(moto(), own.queue)).map(({ Body }) => JSON.parse(Body!).detail.object.name).sort();
}

/** As EventBridge does: 200, with the refused entries marked by position. */
function refuseEvents(codeFor: (name: string) => string | undefined): void {
  on(moto(), "PutEvents", async ({ Entries }, next) => {
    const codes = Entries.map((entry: any) => codeFor(nameIn(entry)));
    const accepted = Entries.filter((_: unknown, index: number) => !codes[index]);
    if (accepted.length > 0) await next({ Entries: accepted });
    const results = codes.map((ErrorCode?: string) =>
      ErrorCode ? { ErrorCode, ErrorMessage: "no" } : { EventId: "1" },
    );
    return { status: 200, body: { FailedEntryCount: Entries.length - accepted.length, Entries: results } };
  });
}

function refuseMessages(refused: (body: string) => boolean): () => void {
  return on(moto(), "SendMessageBatch", async (input, next) => {
    const Entries = input.Entries.filter(({ MessageBody }: any) => !refused(MessageBody));
    const Failed = input.Entries.filter((entry: any) => !Entries.includes(entry)).map(({ Id }: any) => ({
      Id,
      Code: "InternalError",
      SenderFault: false,
    }));
    const { body } = Entries.length > 0 ? await next({ ...input, Entries }) : { body: { Successful: [] } };
    return { status: 200, body: { ...(body as object), Failed } };
  });
}

describe("the bus", () => {
  it("sends full batches, then only the refused entries, packed afresh", async () => {
    const stack = await aStack(moto());
    const refused = new Set(["n01", "n09", "n12", "n22"]);
    refuseEvents((name) => (refused.delete(name) ? "ThrottlingException" : undefined));

    await stack.bus.publish(names(23).map((name) => aRequest(name)));

    const calls = stack.inputsOf("PutEvents").map(({ Entries }) => Entries.map(nameIn));
    expect(
      calls
        .slice(0, 3)
        .map(({ length }) => length)
        .sort(),
    ).toEqual([10, 10, 3]);
    expect(calls.slice(3).map((call) => call.sort())).toEqual([["n01", "n09", "n12", "n22"]]);
    expect(await queued(stack)).toEqual(names(23));
  });

  it.each([
    { error: "InternalFailure", calls: 5, code: "AWS_FAILED" },
    { error: "ThrottlingException", calls: 5, code: "AWS_THROTTLED" },
    { error: "AccessDeniedException", calls: 1, code: "AWS_DENIED" },
    { error: "MalformedDetail", calls: 1, code: "AWS_FAILED" },
  ])("rejects after $calls calls when an entry keeps getting $error", async ({ error, calls, code }) => {
    const stack = await aStack(moto());
    refuseEvents((name) => (name === "bad" ? error : undefined));

    await expect(stack.bus.publish([aRequest("good"), aRequest("bad")])).rejects.toMatchObject({ code });

    expect(stack.inputsOf("PutEvents")).toHaveLength(calls);
    expect(await queued(stack)).toEqual(["good"]);
  });

  it("keeps a call under the size limit", async () => {
    const stack = await aStack(moto(), { shards: [] });
    const parts = names(200).map((name) => name.padEnd(253, "x"));

    await stack.bus.publish(names(10).map((name) => aRequest(name, { parts })));

    expect(
      stack
        .inputsOf("PutEvents")
        .map(({ Entries }) => Entries.length)
        .sort(),
    ).toEqual([2, 4, 4]);
  });

  it("stops calling in an outage, however much there is to send", async () => {
    const stack = await aStack(moto());
    on(moto(), "PutEvents", () => awsFailure(503, "ServiceUnavailable"));

    await expect(stack.bus.publish(names(5000).map((name) => aRequest(name)))).rejects.toThrow(
      "events:PutEvents",
    );

    expect(stack.inputsOf("PutEvents").length).toBeLessThanOrEqual(16);
  });

  it("finds that the bus is gone, although PutEvents answers 200", async () => {
    let now = 0;
    const stack = await aStack(moto(), { shards: [], now: () => now });
    await stack.bus.publish([aRequest("first")]);
    await moto().events.send(new DeleteEventBusCommand({ Name: stack.names.bus }));
    await stack.bus.publish([aRequest("lost")]);
    expect(stack.inputsOf("DescribeEventBus")).toHaveLength(1);

    now += 60_000;
    for (const _ of [1, 2]) {
      await expect(stack.bus.publish([aRequest("kept")])).rejects.toMatchObject({ code: "AWS_NOT_FOUND" });
    }

    expect(stack.inputsOf("PutEvents")).toHaveLength(2);
  });

  it("rounds a timer up, and caps it at what SQS allows", async () => {
    const stack = await aStack(moto());

    for (const delayMs of [-5, 0, 1, 1001, 900_000, 86_400_000])
      await stack.bus.schedule(aRequest("web"), delayMs);

    expect(stack.inputsOf("SendMessage").map(({ DelaySeconds }) => DelaySeconds)).toEqual([
      0, 0, 1, 2, 900, 900,
    ]);
  });
});

describe("the store", () => {
  const key = { partition: "p", id: "web" };

  it("knows its own write when the SDK resends it after a lost answer", async () => {
    const { store, inputsOf } = await aStack(moto(), { shards: [] });
    for (const operation of ["PutItem", "DeleteItem"]) {
      on(moto(), operation, async (_, next, count) => {
        const reply = await next();
        return count % 2 === 1 ? { status: 0 } : reply;
      });
    }

    expect(await store.put(key, { value: 1, revision: "a", ifRevision: null })).toEqual({ ok: true });
    expect(await store.put(key, { value: 2, revision: "b", ifRevision: "a" })).toEqual({ ok: true });
    expect(await store.delete(key, "b")).toEqual({ ok: true });

    expect([inputsOf("PutItem").length, inputsOf("DeleteItem").length]).toEqual([4, 2]);
  });

  it("outlasts throttling", async () => {
    const { store } = await aStack(moto(), { shards: [] });
    const throttled = awsFailure(400, "ProvisionedThroughputExceededException");
    on(moto(), "PutItem", (_, next, count) => (count === 2 ? next() : throttled));

    expect(await store.put(key, { value: 1, revision: "a", ifRevision: null })).toEqual({ ok: true });
  });

  it("follows a page that holds only expired items", async () => {
    const { store } = await aStack(moto(), { shards: [] });
    await store.put({ partition: "p", id: "a" }, { value: 1, revision: "r", expiresAt: 1500 });
    await store.put({ partition: "p", id: "b" }, { value: 2, revision: "r" });
    on(moto(), "Query", (input, next) => next({ ...input, Limit: 1 }));

    expect(await store.list("p")).toEqual({ items: [], next: "a" });
    expect((await store.list("p", { after: "a" })).items).toEqual([{ id: "b", value: 2, revision: "r" }]);
  });

  it("asks for consistent reads, and gives DynamoDB a TTL no earlier than the expiry", async () => {
    const { store, inputsOf } = await aStack(moto(), { shards: [] });

    await store.put(key, { value: 1, revision: "r", expiresAt: 1500 });
    await store.get(key);
    await store.list("p");

    expect(inputsOf("PutItem")[0].Item.ttl).toEqual({ N: "2" });
    expect([...inputsOf("GetItem"), ...inputsOf("Query")]).toMatchObject([
      { ConsistentRead: true },
      { ConsistentRead: true },
    ]);
  });
});

describe("a batch", () => {
  /** Each request is named after the outcome that it gets. */
  const byName = async (deliveries: readonly Delivery[]) =>
    deliveries.map(({ request }) => request.object.name as DeliveryOutcome);

  async function consume(stack: Stack, bodies: string[], handle = byName, receiveCount = "1") {
    await sendRaw(moto(), stack.own.queue, ...bodies);
    const messages = await receiveAll(moto(), stack.own.queue);
    for (const message of messages) message.Attributes!.ApproximateReceiveCount = receiveCount;
    const { Records } = queueEvent(messages) as any;
    const { batchItemFailures } = await consumeBatch(Records, handle, { ...stack, log: silentLogger });
    return batchItemFailures.map(
      ({ itemIdentifier }) => messages.find(({ MessageId }) => MessageId === itemIdentifier)!.Body,
    );
  }

  it("settles each message alone", async () => {
    const stack = await aStack(moto());
    const newer = bodyOf("done").replace('"format":1', '"format":2');

    const failed = await consume(stack, [
      "{secret",
      "null",
      newer,
      ...["done", "retry", "unstarted", "rejected"].map(bodyOf),
    ]);

    expect(failed).toEqual([bodyOf("retry")]);
    expect(await queued(stack)).toContain("unstarted");
    const dead = await receiveAll(moto(), stack.own.deadLetters);
    expect(
      Object.fromEntries(dead.map((letter) => [letter.Body, letter.MessageAttributes!.reason!.StringValue])),
    ).toEqual({
      "{secret": "It is not JSON.",
      null: expect.stringContaining("not a request"),
      [newer]: expect.stringContaining("detail.format"),
      [bodyOf("rejected")]: expect.stringContaining("never handle"),
    });
  });

  it("keeps the mark of redelivery on the copy of an unstarted message", async () => {
    const stack = await aStack(moto());
    await consume(stack, [bodyOf("unstarted")], byName, "2");
    let seen: readonly Delivery[] = [];

    await consume(stack, [bodyOf("fresh")], async (deliveries) => {
      seen = deliveries;
      return ["done", "done"];
    });

    expect(seen).toEqual([
      { request: aRequest("unstarted"), redelivered: true },
      { request: aRequest("fresh"), redelivered: false },
    ]);
  });

  it("acknowledges no message whose copy SQS refused", async () => {
    const stack = await aStack(moto());
    refuseMessages((body) => body !== "junk");

    const failed = await consume(stack, ["junk", "more junk", bodyOf("unstarted"), bodyOf("done")]);

    expect(failed.sort()).toEqual(["more junk", bodyOf("unstarted")]);
  });

  it("reports the failures even when SQS is down", async () => {
    const stack = await aStack(moto());
    for (const operation of ["SendMessageBatch", "ChangeMessageVisibilityBatch"]) {
      on(moto(), operation, () => awsFailure(403, "AccessDenied"));
    }

    expect((await consume(stack, ["junk", bodyOf("retry"), bodyOf("done")])).sort()).toEqual([
      "junk",
      bodyOf("retry"),
    ]);
  });

  it.each([
    { receives: "1", least: 2, most: 4 },
    { receives: "5", least: 32, most: 64 },
    { receives: "24", least: 450, most: 900 },
  ])("comes back within $most s after failed delivery $receives", async ({ receives, least, most }) => {
    const stack = await aStack(moto());

    const failed = await consume(
      stack,
      [bodyOf("done")],
      () => Promise.reject(new Error("No cluster")),
      receives,
    );

    expect(failed).toEqual([bodyOf("done")]);
    const [{ VisibilityTimeout }] = stack.inputsOf("ChangeMessageVisibilityBatch")[0].Entries;
    expect(VisibilityTimeout).toBeGreaterThanOrEqual(least);
    expect(VisibilityTimeout).toBeLessThanOrEqual(most);
  });
});

describe("redrive", () => {
  it("moves every dead letter, and leaves timers out of the backlog", async () => {
    const stack = await aStack(moto());
    await stack.deadLetters.send(names(23).map((name) => ({ body: bodyOf(name) })));
    await stack.bus.schedule(aRequest("timer"), 600_000);
    expect(await stack.queues.depth("a")).toEqual({ backlog: 0, deadLetters: 23 });

    expect(await stack.queues.redrive("a", "another cluster")).toBe(0);
    expect(await stack.queues.redrive("a", aRequest("web").cluster)).toBe(23);

    expect(await stack.queues.depth("a")).toEqual({ backlog: 23, deadLetters: 0 });
    expect(await queued(stack)).toEqual(names(23));
  });

  it("keeps a letter whose copy was refused", async () => {
    const stack = await aStack(moto());
    await sendRaw(moto(), stack.own.deadLetters, ...names(3).map(bodyOf));
    refuseMessages((body) => body === bodyOf("n01"));

    await expect(stack.queues.redrive("a")).rejects.toThrow(
      "refused to move 1 of shard a's dead letters, and moved 2",
    );

    expect(await stack.queues.depth("a")).toEqual({ backlog: 2, deadLetters: 1 });
    expect(await queued(stack)).toEqual(["n00", "n02"]);
  });

  it("ends although the letters die again at once", async () => {
    const stack = await aStack(moto());
    await sendRaw(moto(), stack.own.deadLetters, "junk");
    on(moto(), "SendMessageBatch", (input, next) =>
      next({ ...input, QueueUrl: moto().queueUrl(stack.own.deadLetters) }),
    );

    expect(await stack.queues.redrive("a")).toBe(1);
  });
});
