import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { CreateTableCommand, DynamoDBClient } from "@aws-sdk/client-dynamodb";
import {
  CreateEventBusCommand,
  EventBridgeClient,
  PutRuleCommand,
  PutTargetsCommand,
} from "@aws-sdk/client-eventbridge";
import { CreateQueueCommand, type SQSClient } from "@aws-sdk/client-sqs";
import { type ClientOptions, clientConfig } from "../../runtime/aws/calls.ts";
import { eventPattern, type StackNames, TABLE } from "../../runtime/aws/names.ts";
import { createSqsClient } from "../../runtime/aws/queue.ts";
import { type FindOptions, findProgram } from "../../testing/programs/find.ts";
import { freePort, ServerGroup } from "../../testing/servers.ts";
import { motoServer } from "./programs.ts";
import { AwsProxy, type Interceptor } from "./proxy.ts";

export const MOTO_REGION = "us-east-1";
export const MOTO_ACCOUNT = "123456789012";

// Python would search moto's many modules for garbage again and again while it loads them. And moto builds
// eight JSONPath parsers for each event that matches a rule, which takes up to half a second, and lists its
// own folder at each call.
const SAVE_TIME = `
import gc
gc.set_threshold(100_000, 50, 100)
import functools, jsonpath_ng.ext
jsonpath_ng.ext.parse = functools.lru_cache(None)(jsonpath_ng.ext.parse)
import moto.backends
services = list(moto.backends.list_of_moto_modules())
moto.backends.list_of_moto_modules = lambda: services
`;

/** moto refuses events for a bus that does not exist. AWS accepts them, and they are lost. */
const acceptForMissingBus: Interceptor = async ({ operation, input }, next) => {
  const reply = await next();
  if (operation !== "PutEvents" || !JSON.stringify(reply.body).includes("ResourceNotFound")) return reply;
  const Entries = (input.Entries as unknown[]).map(() => ({ EventId: crypto.randomUUID() }));
  return { status: 200, body: { FailedEntryCount: 0, Entries } };
};

/** Starts the AWS emulator on loopback, behind a proxy. It goes at `stop`, or when this process ends. */
export async function startMoto(
  options: Pick<FindOptions, "onInstall"> & { signal?: AbortSignal } = {},
): Promise<Moto> {
  const program = await findProgram(motoServer, options);
  const group = new ServerGroup();
  try {
    const port = await freePort();
    const direct = `http://127.0.0.1:${port}`;
    await writeFile(join(group.directory, "sitecustomize.py"), SAVE_TIME);
    group.start("moto", program, ["-H", "127.0.0.1", "-p", String(port)], {
      AWS_EC2_METADATA_DISABLED: "true",
      PYTHONPATH: group.directory,
    });
    await group.waitUntil("moto", async () => (await fetch(`${direct}/moto-api/`)).ok, options.signal);
    const proxy = new AwsProxy(direct, [acceptForMissingBus]);
    return new Moto(group, proxy, direct, await proxy.listen());
  } catch (error) {
    await group.stop();
    throw error;
  }
}

export class Moto {
  readonly proxy: AwsProxy;
  /** moto itself, for calls that need no record, such as a deploy's. */
  readonly direct: string;
  /** For a client in this process. */
  readonly options: Required<ClientOptions>;
  /** For a child process. */
  readonly env: Readonly<Record<string, string>>;
  readonly sqs: SQSClient;
  readonly events: EventBridgeClient;
  readonly dynamo: DynamoDBClient;
  /** A scratch folder that goes with it. */
  readonly directory: string;
  readonly #group: ServerGroup;

  constructor(group: ServerGroup, proxy: AwsProxy, direct: string, endpoint: string) {
    this.#group = group;
    this.directory = group.directory;
    this.proxy = proxy;
    this.direct = direct;
    const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
    this.options = { endpoint, region: MOTO_REGION, credentials };
    this.env = {
      AWS_ENDPOINT_URL: endpoint,
      AWS_ENDPOINT_URL_S3: direct,
      AWS_REGION: MOTO_REGION,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: "true",
    };
    this.sqs = createSqsClient(this.options);
    this.events = new EventBridgeClient(clientConfig(this.options));
    this.dynamo = new DynamoDBClient(clientConfig(this.options));
  }

  /** A stack's table, bus, rules and queues, without the time that packaging a template takes. */
  async createResources(names: StackNames, shards: readonly string[]): Promise<void> {
    const keys = [TABLE.partitionKey, TABLE.sortKey];
    await this.dynamo.send(
      new CreateTableCommand({
        TableName: names.table,
        BillingMode: "PAY_PER_REQUEST",
        AttributeDefinitions: keys.map((AttributeName) => ({ AttributeName, AttributeType: "S" })),
        KeySchema: keys.map((AttributeName, index) => ({ AttributeName, KeyType: index ? "RANGE" : "HASH" })),
      }),
    );
    await this.events.send(new CreateEventBusCommand({ Name: names.bus }));
    for (const shard of shards) {
      const { rule, queue, deadLetters } = names.shard(shard);
      for (const QueueName of [queue, deadLetters])
        await this.sqs.send(new CreateQueueCommand({ QueueName }));
      const EventPattern = JSON.stringify(eventPattern(shard, shards));
      const Targets = [{ Id: "queue", Arn: `arn:aws:sqs:${MOTO_REGION}:${MOTO_ACCOUNT}:${queue}` }];
      await this.events.send(new PutRuleCommand({ EventBusName: names.bus, Name: rule, EventPattern }));
      await this.events.send(new PutTargetsCommand({ EventBusName: names.bus, Rule: rule, Targets }));
    }
  }

  queueUrl(name: string): string {
    return `${this.options.endpoint}/${MOTO_ACCOUNT}/${name}`;
  }

  /** Forgets every resource, and what the proxy has recorded or been told. */
  async reset(): Promise<void> {
    const reply = await fetch(`${this.direct}/moto-api/reset`, { method: "POST" });
    if (!reply.ok) throw new Error(`moto refused to reset: ${await reply.text()}`);
    this.proxy.reset();
  }

  async stop(): Promise<void> {
    for (const client of [this.sqs, this.events, this.dynamo]) client.destroy();
    await Promise.all([this.proxy.close(), this.#group.stop()]);
  }
}
