import {
  DeleteMessageBatchCommand,
  GetQueueAttributesCommand,
  GetQueueUrlCommand,
  ReceiveMessageCommand,
  type SQSClient,
} from "@aws-sdk/client-sqs";
import { ShardloopError } from "../../base/errors.ts";
import type { QueueDepth, Queues } from "../../engine/index.ts";
import { awsCall, inBatches } from "./calls.ts";
import { messageGroupOf } from "./message-group.ts";
import type { StackNames } from "./names.ts";
import { describeQueue, readMessage, SqsQueue } from "./queue.ts";

const ROUND_SIZE = 1000;
const HIDE_SECONDS = 120;

interface DeadLetter {
  readonly body: string;
  readonly group: string | undefined;
  readonly cluster: string | undefined;
  readonly receiptHandle: string;
}

function addressOf(body: string): Pick<DeadLetter, "group" | "cluster"> {
  const envelope = readMessage(body);
  if (typeof envelope === "string") return { group: undefined, cluster: undefined };
  return { group: messageGroupOf(envelope.detail), cluster: envelope.detail.cluster };
}

/** A stack's queues as an operator sees them, found by name. */
export class SqsQueues implements Queues {
  readonly #client: SQSClient;
  readonly #names: StackNames;
  readonly #urls = new Map<string, string>();

  constructor(client: SQSClient, names: StackNames) {
    this.#client = client;
    this.#names = names;
  }

  async urlOf(queue: string): Promise<string> {
    let url = this.#urls.get(queue);
    if (url === undefined) {
      const reply = this.#client.send(new GetQueueUrlCommand({ QueueName: queue }));
      url = (await awsCall("sqs:GetQueueUrl", describeQueue(queue), reply)).QueueUrl ?? "";
      this.#urls.set(queue, url);
    }
    return url;
  }

  async depth(shard: string): Promise<QueueDepth> {
    const names = this.#names.shard(shard);
    const [backlog, deadLetters] = await Promise.all([
      this.#count(names.queue),
      this.#count(names.deadLetters),
    ]);
    return { backlog, deadLetters };
  }

  /**
   * Deletes a dead letter only once its copy is in the queue. A whole round is received before any
   * of it is sent, so that letters which a worker rejects again at once cannot keep this going.
   */
  async redrive(shard: string, cluster?: string): Promise<number> {
    const names = this.#names.shard(shard);
    const queue = new SqsQueue(this.#client, await this.urlOf(names.queue));
    const source = await this.urlOf(names.deadLetters);
    const expected = await this.#count(names.deadLetters);
    let moved = 0;
    // Another cluster's stay hidden until the end, so that the rounds get past them.
    const others: DeadLetter[] = [];
    let round: DeadLetter[];
    do {
      round = await this.#receiveRound(source);
      const isWanted = (letter: DeadLetter): boolean => cluster === undefined || letter.cluster === cluster;
      const wanted = round.filter(isWanted);
      others.push(...round.filter((letter) => !isWanted(letter)));
      let left = wanted.length;
      for (const batch of inBatches(wanted, ({ body }) => body)) {
        const deleted = await this.#delete(source, await queue.send(batch));
        moved += deleted;
        left -= deleted;
      }
      if (left > 0) {
        throw new ShardloopError(
          "AWS_REDRIVE_INCOMPLETE",
          `SQS refused to move ${left} of shard ${shard}'s dead letters, and moved ${moved}. None is lost: redrive again in two minutes.`,
        );
      }
    } while (round.length >= ROUND_SIZE && moved + others.length < expected);
    await new SqsQueue(this.#client, source).returnAfter(
      others.map(({ receiptHandle }) => ({ receiptHandle, seconds: 0 })),
    );
    return moved;
  }

  async #count(queue: string): Promise<number> {
    const AttributeNames = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"] as const;
    const QueueUrl = await this.urlOf(queue);
    const reply = this.#client.send(
      new GetQueueAttributesCommand({ QueueUrl, AttributeNames: [...AttributeNames] }),
    );
    const { Attributes } = await awsCall("sqs:GetQueueAttributes", describeQueue(queue), reply);
    return AttributeNames.reduce((sum, name) => sum + Number(Attributes?.[name] ?? 0), 0);
  }

  async #receiveRound(QueueUrl: string): Promise<DeadLetter[]> {
    const round: DeadLetter[] = [];
    while (round.length < ROUND_SIZE) {
      // Only a long poll asks every server, so only its empty answer means an empty queue.
      const input = {
        QueueUrl,
        MaxNumberOfMessages: 10,
        WaitTimeSeconds: 1,
        VisibilityTimeout: HIDE_SECONDS,
      };
      const reply = this.#client.send(new ReceiveMessageCommand(input));
      const { Messages = [] } = await awsCall("sqs:ReceiveMessage", describeQueue(QueueUrl), reply);
      if (Messages.length === 0) break;
      round.push(
        ...Messages.map(({ Body = "", ReceiptHandle = "" }) => ({
          body: Body,
          ...addressOf(Body),
          receiptHandle: ReceiptHandle,
        })),
      );
    }
    return round;
  }

  async #delete(QueueUrl: string, letters: readonly DeadLetter[]): Promise<number> {
    if (letters.length === 0) return 0;
    const Entries = letters.map(({ receiptHandle }, index) => ({
      Id: String(index),
      ReceiptHandle: receiptHandle,
    }));
    const reply = this.#client.send(new DeleteMessageBatchCommand({ QueueUrl, Entries }));
    return (await awsCall("sqs:DeleteMessage", describeQueue(QueueUrl), reply)).Successful?.length ?? 0;
  }
}
