import { createHash, randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { gunzipSync } from "node:zlib";
import { envelopeOf } from "../../events/envelope.ts";
import { WRITE_UNIT_BYTES } from "../../src/runtime/aws/item-value.ts";
import type { AwsReply, Interceptor } from "../../src/sandbox/aws/proxy.ts";

/** Assumed round trips inside a region, in milliseconds. */
export const DELAYS = { dynamoRead: 4, dynamoWrite: 6, events: 20, sqs: 15, eks: 80, cluster: 10 };

export const READ_UNIT_BYTES = 4096;
const PAGE_BYTES = 1024 * 1024;

/** As on the wire, where binary is base64. */
type WireItem = Record<string, { S?: string; N?: string; B?: string }>;

/** The item's size as stored, and as it would be if nothing were compressed. */
export function sizesOf(item: WireItem = {}): { stored: number; plain: number } {
  const sizes = { stored: 0, plain: 0 };
  for (const [name, { S, N, B }] of Object.entries(item)) {
    const bytes = B === undefined ? Buffer.from(S ?? N ?? "") : Buffer.from(B, "base64");
    sizes.stored += name.length + bytes.length;
    sizes.plain += name.length + (B === undefined ? bytes : gunzipSync(bytes)).length;
  }
  return sizes;
}

/** The forwarder's lease, as it is in the table now. */
export function leaseIn(recorder: Recorder): { expiresAt: number } {
  const { gzip, json } = recorder.partition("control").get("forwarder")!;
  return JSON.parse(json?.S ?? gunzipSync(Buffer.from(gzip!.B!, "base64")).toString());
}

function receiptFor({ Id, MessageBody }: any): object {
  return { Id, MD5OfMessageBody: createHash("md5").update(MessageBody).digest("hex") };
}

function unitsFor(bytes: number, unit: number): number {
  return Math.max(Math.ceil(bytes / unit), 1);
}

/**
 * Answers the functions' calls from memory after a fixed delay, and adds up what AWS would bill. moto
 * takes longer over a call than AWS does, and takes one at a time, so it would be all that was measured.
 */
export class Recorder {
  /** By operation, and under `writeUnits`, `readUnits` and their twins for plain items. */
  counts: Record<string, number> = {};
  /** Calls by this role are answered, and left out of the counts. */
  uncounted: string | undefined;
  /** What the queue would deliver, events and timers, and from when. */
  readonly messages: { body: string; at: number }[] = [];
  /** When the bus first got a request for an object, by the object's name. */
  readonly firstPublishedAt = new Map<string, number>();
  #isCounting = true;
  readonly #partitions = new Map<string, Map<string, WireItem>>();

  partition(name: string): Map<string, WireItem> {
    if (!this.#partitions.has(name)) this.#partitions.set(name, new Map());
    return this.#partitions.get(name)!;
  }

  readonly intercept: Interceptor = async ({ caller, service, operation, input }, next) => {
    this.#isCounting = caller !== this.uncounted;
    this.#add(service === "eks" ? "DescribeCluster" : operation, 1);
    if (service === "eks") return delay(DELAYS.eks).then(() => next());
    const [ms, answer] = this.#route(operation, input);
    const [reply] = await Promise.all([answer(), delay(ms)]);
    return reply;
  };

  #route(operation: string, input: any): [number, () => AwsReply] {
    const ok = (body: object): AwsReply => ({ status: 200, body });
    switch (operation) {
      case "GetItem":
        return [DELAYS.dynamoRead, () => ok(this.#get(input.Key))];
      case "Query":
        return [DELAYS.dynamoRead, () => ok(this.#query(input))];
      case "PutItem":
      case "DeleteItem":
        return [DELAYS.dynamoWrite, () => this.#write(input)];
      case "DescribeEventBus":
      case "DescribeRule":
        return [DELAYS.events, () => ok({})];
      case "ListTargetsByRule":
        return [DELAYS.events, () => ok({ Targets: [{ Arn: `arn:aws:sqs:::${input.Rule}` }] })];
      case "PutEvents":
        for (const { Detail } of input.Entries) {
          const request = JSON.parse(Detail);
          const { name } = request.object;
          this.messages.push({ body: JSON.stringify(envelopeOf(request)), at: Date.now() });
          if (!this.firstPublishedAt.has(name)) this.firstPublishedAt.set(name, Date.now());
        }
        return [DELAYS.events, () => ok({ Entries: input.Entries.map(() => ({ EventId: randomUUID() })) })];
      case "SendMessage":
        this.messages.push({ body: input.MessageBody, at: Date.now() + 1000 * input.DelaySeconds });
        return [DELAYS.sqs, () => ok(receiptFor(input))];
      case "SendMessageBatch":
        return [DELAYS.sqs, () => ok({ Successful: input.Entries.map(receiptFor) })];
      case "GetQueueUrl":
        return [DELAYS.sqs, () => ok({ QueueUrl: `http://127.0.0.1/${input.QueueName}` })];
      default:
        throw new Error(`The benchmark has no answer to ${operation}.`);
    }
  }

  #add(name: string, amount: number): void {
    if (this.#isCounting) this.counts[name] = (this.counts[name] ?? 0) + amount;
  }

  #billRead(items: readonly (WireItem | undefined)[]): void {
    const sizes = items.map((item) => sizesOf(item));
    const units = (form: "stored" | "plain"): number =>
      unitsFor(
        sizes.reduce((sum, size) => sum + size[form], 0),
        READ_UNIT_BYTES,
      );
    this.#add("readUnits", units("stored"));
    this.#add("plainReadUnits", units("plain"));
  }

  #get({ pk, sk }: WireItem): object {
    const Item = this.partition(pk!.S!).get(sk!.S!);
    this.#billRead([Item]);
    return { Item };
  }

  #query({ ExpressionAttributeValues: values, ExclusiveStartKey: start, Limit }: any): object {
    const partition = this.partition(values[":partition"].S);
    const ids = [...partition.keys()]
      .filter((id) => id.startsWith(values[":prefix"]?.S ?? "") && id > (start?.sk.S ?? ""))
      .sort();
    let bytes = 0;
    const Items = ids
      .slice(0, Limit)
      .map((id) => partition.get(id)!)
      .filter((item) => {
        bytes += sizesOf(item).stored;
        return bytes <= PAGE_BYTES;
      });
    this.#billRead(Items);
    const { pk, sk } = Items.at(-1) ?? {};
    return { Items, LastEvaluatedKey: Items.length < ids.length ? { pk, sk } : undefined };
  }

  /** Billed by the larger of the old and the new item, even if the condition fails. */
  #write({ Item, Key = Item, ExpressionAttributeValues: values }: any): AwsReply {
    const partition = this.partition(Key.pk.S);
    const old = partition.get(Key.sk.S);
    const [before, after] = [sizesOf(old), sizesOf(Item)];
    this.#add("writeUnits", unitsFor(Math.max(before.stored, after.stored), WRITE_UNIT_BYTES));
    this.#add("plainWriteUnits", unitsFor(Math.max(before.plain, after.plain), WRITE_UNIT_BYTES));
    if (values !== undefined && old?.revision?.S !== values[":expected"]?.S) {
      return { status: 400, body: { __type: "ConditionalCheckFailedException", Item: old } };
    }
    if (Item) partition.set(Key.sk.S, Item);
    else partition.delete(Key.sk.S);
    return { status: 200 };
  }
}
