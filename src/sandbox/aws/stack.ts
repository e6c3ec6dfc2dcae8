import { mkdir, mkdtemp, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { unzipSync } from "fflate";
import { createSqsClient } from "../../runtime/aws/queue.ts";
import { type FindOptions, findProgram } from "../../testing/programs/find.ts";
import { type InstanceRuntime, LocalFunction } from "./lambda.ts";
import type { Moto } from "./moto.ts";
import { pollQueue } from "./poller.ts";
import { node24 } from "./programs.ts";
import { type AwsCall, type AwsReply, awsFailure } from "./proxy.ts";
import { EmulatedTemplate, nameInArn } from "./template.ts";

interface FunctionProperties {
  readonly FunctionName: string;
  readonly Code: { readonly S3Key: string };
  readonly Handler: string;
  readonly Role: string;
  readonly Timeout: number;
  readonly MemorySize: number;
  readonly Environment: { readonly Variables: Readonly<Record<string, string>> };
}

interface MappingProperties {
  readonly FunctionName: string;
  readonly EventSourceArn: string;
  readonly BatchSize: number;
  readonly Enabled: boolean;
  readonly FunctionResponseTypes?: readonly string[];
  readonly ScalingConfig: { readonly MaximumConcurrency: number };
}

export interface LocalStackOptions extends Pick<FindOptions, "onInstall"> {
  readonly moto: Moto;
  /** A packaged template, with the functions' zips beside it. */
  readonly templatePath: string;
  readonly runtime?: InstanceRuntime;
}

/** A role's access key id is its logical ID in the template, so the proxy can tell who calls. */
export function credentialsOf(role: string): {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken: string;
} {
  return { accessKeyId: role, secretAccessKey: `secret-of-${role}`, sessionToken: `session/of+${role}==` };
}

async function unzip(zip: string, directory: string): Promise<void> {
  for (const [name, content] of Object.entries(unzipSync(await readFile(zip)))) {
    await mkdir(dirname(join(directory, name)), { recursive: true });
    await writeFile(join(directory, name), content);
  }
}

/**
 * Deploys a packaged stack on this machine: its resources in moto, and its bundles under Node 24 with
 * the template's variables and timeouts. Nothing runs until `invoke` or `startPolling`.
 */
export async function deployLocally({
  moto,
  templatePath,
  runtime,
  onInstall,
}: LocalStackOptions): Promise<LocalStack> {
  const template = new EmulatedTemplate(await readFile(templatePath, "utf8"), moto);
  const root = await mkdtemp(join(moto.directory, "stack-"));
  const [node] = await Promise.all([findProgram(node24, { onInstall }), template.create(basename(root))]);
  const functions: LocalFunction[] = [];
  for (const properties of template.all<FunctionProperties>("AWS::Lambda::Function")) {
    const {
      FunctionName: name,
      Code,
      Handler: handler,
      Role,
      Timeout,
      MemorySize: memoryMb,
      Environment,
    } = properties;
    const directory = join(root, name);
    await unzip(join(dirname(templatePath), basename(Code.S3Key)), directory);
    const { accessKeyId, secretAccessKey, sessionToken } = credentialsOf(nameInArn(Role));
    const env = {
      ...Environment.Variables,
      ...moto.env,
      // So that the proxy sees every call.
      AWS_ENDPOINT_URL_S3: moto.options.endpoint,
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_SESSION_TOKEN: sessionToken,
      HOME: directory,
    };
    functions.push(
      new LocalFunction({
        name,
        node,
        directory,
        handler,
        env,
        memoryMb,
        runtime,
        timeoutMs: Timeout * 1000,
      }),
    );
  }
  return new LocalStack(moto, template, functions);
}

export class LocalStack {
  readonly moto: Moto;
  readonly template: EmulatedTemplate;
  readonly functions: readonly LocalFunction[];
  /** By the function's name: where `serveFunctionUrl` serves it. */
  readonly urls = new Map<string, string>();
  readonly #mappings: readonly MappingProperties[];
  readonly #stopAnswering: () => void;
  #polling: { readonly stop: AbortController; readonly ended: Promise<unknown> } | undefined;

  constructor(moto: Moto, template: EmulatedTemplate, functions: readonly LocalFunction[]) {
    this.moto = moto;
    this.template = template;
    this.functions = functions;
    this.#mappings = template.all<MappingProperties>("AWS::Lambda::EventSourceMapping");
    this.#stopAnswering = moto.proxy.intercept((call, next) =>
      call.service === "lambda" ? this.#answerAsLambda(call) : next(),
    );
  }

  function(name: string): LocalFunction {
    const found = this.#find(name);
    if (found === undefined) throw new Error(`The template has no function ${name}.`);
    return found;
  }

  /** Feeds each queue to its function, as the template's event source mappings say. */
  startPolling(): void {
    if (this.#polling) return;
    const stop = new AbortController();
    const pollers = this.#mappings.map(async (mapping) => {
      const target = this.function(nameInArn(mapping.FunctionName));
      const credentials = credentialsOf(target.spec.env.AWS_ACCESS_KEY_ID ?? "");
      const sqs = createSqsClient({ ...this.moto.options, credentials });
      const source = {
        sqs,
        target,
        queueUrl: this.moto.queueUrl(nameInArn(mapping.EventSourceArn)),
        batchSize: mapping.BatchSize,
        concurrency: mapping.ScalingConfig.MaximumConcurrency,
        reportsFailures: mapping.FunctionResponseTypes?.includes("ReportBatchItemFailures") ?? false,
      };
      await pollQueue(source, stop.signal).finally(() => sqs.destroy());
    });
    this.#polling = { stop, ended: Promise.all(pollers) };
  }

  /** Resolves once the batches in hand are settled, which can take the second of a long poll. */
  async stopPolling(): Promise<void> {
    this.#polling?.stop.abort();
    await this.#polling?.ended;
    this.#polling = undefined;
  }

  async stop(): Promise<void> {
    this.#stopAnswering();
    const kill = (): Promise<unknown> => Promise.all(this.functions.map((local) => local.kill()));
    await Promise.all([this.stopPolling(), kill()]);
    await kill();
  }

  #find(name: string | null | undefined): LocalFunction | undefined {
    return this.functions.find(({ spec }) => spec.name === name);
  }

  /** Invoke, ListEventSourceMappings, GetFunctionUrlConfig and GetAccountSettings, which `shardloop doctor` calls. */
  async #answerAsLambda({ operation, input }: AwsCall): Promise<AwsReply> {
    if (operation.includes("/account-settings")) {
      const AccountLimit = { ConcurrentExecutions: 1000, UnreservedConcurrentExecutions: 1000 };
      return { status: 200, body: { AccountLimit } };
    }
    const listed = /event-source-mappings.*[?&]FunctionName=([^&]+)/.exec(operation)?.[1];
    if (listed !== undefined) {
      const EventSourceMappings = this.#mappings
        .filter(({ FunctionName }) => nameInArn(FunctionName) === listed)
        .map(({ EventSourceArn, Enabled, ScalingConfig }) => ({
          EventSourceArn,
          ScalingConfig,
          State: Enabled ? "Enabled" : "Disabled",
        }));
      return { status: 200, body: { EventSourceMappings } };
    }
    const url = this.urls.get(/^GET .*functions\/([^/]+)\/url/.exec(operation)?.[1] ?? "");
    if (url !== undefined) return { status: 200, body: { FunctionUrl: `${url}/`, AuthType: "NONE" } };
    const target = this.#find(/functions\/([^/]+)\/invocations/.exec(operation)?.[1]);
    if (target === undefined) return awsFailure(404, "ResourceNotFoundException", "Function not found");
    const { result, error } = await target.invoke(input);
    if (error === undefined) return { status: 200, body: result };
    return { status: 200, body: { errorMessage: error }, headers: { "x-amz-function-error": "Unhandled" } };
  }
}
