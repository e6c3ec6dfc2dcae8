import { isRecord, stringifyJson } from "../base/json.ts";
import { ApiServer, describe, isSecret, type Target } from "./api-server.ts";
import type {
  CallOptions,
  Cluster,
  DeleteOptions,
  ListOptions,
  ListPage,
  PatchOptions,
  ProxyReply,
  ProxyRequest,
  ReadOptions,
  ServedResource,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from "./cluster.ts";
import type { Connection } from "./connection.ts";
import { discover } from "./discovery.ts";
import { hasStatus } from "./errors.ts";
import type { BodyReceiver } from "./exchange.ts";
import { asStatus, badReply, parseRecord, refused } from "./failures.ts";
import {
  apiVersionOf,
  type GroupResource,
  type KubeObject,
  type Manifest,
  type ObjectKey,
  type ResourceType,
  resourceName,
} from "./objects.ts";
import { PageSizes } from "./page-sizes.ts";
import { collectionPath, objectPath, proxyPath, query } from "./paths.ts";
import { type Request, Transport } from "./transport.ts";
import type { ServerVersion } from "./version.ts";
import { graceMs, streamLines } from "./watch-stream.ts";

export type { Connection, Credentials } from "./connection.ts";

const FIELD_MANAGER = "shardloop";
const PARTIAL = "PartialObjectMetadata";
// With no plain JSON as a second choice, a server that cannot leave the bodies out refuses.
const ACCEPT_PARTIAL = `application/json;as=${PARTIAL};g=meta.k8s.io;v=v1`;
const ACCEPT_PARTIAL_LIST = `application/json;as=${PARTIAL}List;g=meta.k8s.io;v=v1`;
const PATCH_TYPES = { merge: "application/merge-patch+json", apply: "application/apply-patch+yaml" };
const EVENT_TYPES: ReadonlySet<unknown> = new Set(["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]);
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** The server reads an apply as YAML, which refuses these characters or takes them for line breaks. */
function toYamlSafeJson(body: object): string {
  return stringifyJson(body).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

class HttpCluster implements Cluster {
  readonly server: string;
  readonly #transport: Transport;
  readonly #api: ApiServer;
  readonly #pageSizes = new PageSizes();

  constructor(connection: Connection) {
    this.#transport = new Transport(connection);
    this.#api = new ApiServer(this.#transport);
    this.server = this.#transport.server;
  }

  async get(type: ResourceType, key: ObjectKey, options: ReadOptions = {}): Promise<KubeObject | undefined> {
    const { metadataOnly, signal } = options;
    const target = { verb: "get", type, name: key.name, namespace: key.namespace };
    const accept = metadataOnly ? ACCEPT_PARTIAL : undefined;
    try {
      const body = await this.#api.call(target, {
        method: "GET",
        path: objectPath(type, key),
        accept,
        signal,
      });
      return this.#object(target, body, metadataOnly);
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async list(type: ResourceType, options: ListOptions = {}): Promise<ListPage> {
    if (!options.limit) return (await this.#page(type, options)).page;
    const list = `${resourceName(type)} ${type.namespaced ? options.namespace : ""} ${options.metadataOnly === true}`;
    return this.#pageSizes.fetch(list, options.limit, (limit, maxBytes) =>
      this.#page(type, { ...options, limit }, maxBytes),
    );
  }

  async #page(
    type: ResourceType,
    options: ListOptions,
    maxBytes?: number,
  ): Promise<{ page: ListPage; bytes: number }> {
    const { namespace, labelSelector, fieldSelector, limit, metadataOnly, signal } = options;
    const target = { verb: "list", type, namespace };
    const search = query({ labelSelector, fieldSelector, limit, continue: options.continue });
    const { body, bytes } = await this.#api.measuredCall(target, {
      method: "GET",
      path: collectionPath(type, namespace) + search,
      accept: metadataOnly ? ACCEPT_PARTIAL_LIST : undefined,
      mayBeLarge: true,
      maxBytes,
      signal,
    });
    const { kind, metadata, items } = body;
    // An empty list of metadata has null for its items.
    if (!isRecord(metadata) || !(Array.isArray(items) || items === null)) {
      throw badReply(this.server, describe(target), "answered with something other than a list");
    }
    if (metadataOnly && kind !== `${PARTIAL}List`) throw this.#notPartial(target);
    const apiVersion = metadataOnly ? "meta.k8s.io/v1" : apiVersionOf(type);
    const page: ListPage = { items: items ?? [], resourceVersion: String(metadata.resourceVersion ?? "") };
    for (const item of page.items) {
      if (isRecord(item)) {
        item.apiVersion ??= apiVersion;
        item.kind ??= metadataOnly ? PARTIAL : type.kind;
      }
      this.#object(target, item, metadataOnly);
    }
    if (metadata.continue) page.continue = String(metadata.continue);
    return { page, bytes };
  }

  async *watch(type: ResourceType, options: WatchOptions): AsyncGenerator<WatchEvent> {
    const { namespace, labelSelector, fieldSelector, resourceVersion, metadataOnly } = options;
    const timeoutSeconds = Math.max(Math.ceil(options.timeoutSeconds), 1);
    const target = { verb: "watch", type, namespace };
    const action = describe(target);
    const search = { labelSelector, fieldSelector, resourceVersion, timeoutSeconds };
    const request: Request = {
      method: "GET",
      path: collectionPath(type, namespace) + query({ watch: true, allowWatchBookmarks: true, ...search }),
      accept: metadataOnly ? ACCEPT_PARTIAL : undefined,
      alone: true,
      timeoutMs: Math.min(this.#transport.timeoutMs, timeoutSeconds * 1000 + graceMs(timeoutSeconds)),
    };
    const send = async (receiver: BodyReceiver, signal: AbortSignal): Promise<void> => {
      const reply = await this.#transport.send({ ...request, receiver, signal });
      if (reply.status !== 200) throw await this.#api.failure(target, reply, signal);
    };
    for await (const line of streamLines(send, { ...options, timeoutSeconds, action })) {
      const event = parseRecord(line);
      if (event?.type === "ERROR") {
        const status = asStatus(event.object);
        const code = typeof status?.code === "number" ? status.code : 500;
        throw refused({ server: this.server, action, code, status });
      }
      if (!event || !EVENT_TYPES.has(event.type)) {
        throw badReply(this.server, action, "sent something other than a watch event");
      }
      const object = this.#object(target, event.object, metadataOnly && event.type !== "BOOKMARK");
      if (typeof object.metadata.resourceVersion !== "string") {
        throw badReply(this.server, action, "sent an event with no resourceVersion");
      }
      yield { type: event.type as WatchEvent["type"], object };
    }
  }

  async create(type: ResourceType, manifest: Manifest, options: WriteOptions = {}): Promise<KubeObject> {
    const { name = "", namespace = "" } = manifest.metadata;
    const { subresource } = options;
    const path = subresource
      ? objectPath(type, { name, namespace }, subresource)
      : collectionPath(type, namespace);
    const target = { verb: "create", type, name, namespace, subresource };
    return this.#write(target, { method: "POST", path }, manifest, options);
  }

  async update(type: ResourceType, object: KubeObject, options: WriteOptions = {}): Promise<KubeObject> {
    const { name, namespace } = object.metadata;
    const target = { verb: "update", type, name, namespace, subresource: options.subresource };
    const path = objectPath(type, target, target.subresource);
    return this.#write(target, { method: "PUT", path }, object, options);
  }

  async patch(
    type: ResourceType,
    key: ObjectKey,
    body: object,
    options: PatchOptions = {},
  ): Promise<KubeObject> {
    const { name, namespace } = key;
    const target = { verb: "patch", type, name, namespace, subresource: options.subresource };
    const path = objectPath(type, key, target.subresource);
    const contentType = PATCH_TYPES[options.type ?? "merge"];
    return this.#write(target, { method: "PATCH", path, contentType }, body, options);
  }

  async delete(type: ResourceType, key: ObjectKey, options: DeleteOptions = {}): Promise<void> {
    const { preconditions, gracePeriodSeconds, signal, beforeRetry } = options;
    const body = JSON.stringify({ propagationPolicy: "Background", preconditions, gracePeriodSeconds });
    const target = { verb: "delete", type, name: key.name, namespace: key.namespace };
    const reply = await this.#api.call(target, {
      method: "DELETE",
      path: objectPath(type, key),
      body,
      signal,
      beforeRetry,
    });
    if (reply.kind !== "Status") this.#object(target, reply, false);
  }

  discover(resource: GroupResource, options: CallOptions = {}): Promise<ServedResource | undefined> {
    return discover(this.#api.documents(options.signal), resource);
  }

  serverVersion(options: CallOptions = {}): Promise<ServerVersion> {
    return this.#api.version(options.signal);
  }

  async proxy({ namespace, service, path, maxBytes, signal }: ProxyRequest): Promise<ProxyReply> {
    const { status, body } = await this.#transport.send({
      method: "GET",
      path: proxyPath(namespace, service, path),
      accept: "application/json, */*",
      alone: true,
      maxBytes,
      signal,
    });
    return { status, body };
  }

  close(): Promise<void> {
    return this.#transport.close();
  }

  async #write(target: Target, request: Request, body: object, options: PatchOptions): Promise<KubeObject> {
    const { fieldManager = FIELD_MANAGER, signal, beforeRetry } = options;
    const isApply = options.type === "apply";
    const dryRun = options.dryRun ? "All" : undefined;
    const path = request.path + query({ fieldManager, force: isApply ? options.force : undefined, dryRun });
    const text = isApply ? toYamlSafeJson(body) : stringifyJson(body);
    const reply = await this.#api.call(target, { ...request, path, body: text, signal, beforeRetry });
    return this.#object(target, reply, false);
  }

  #object(target: Target, value: unknown, metadataOnly: boolean | undefined): KubeObject {
    if (!isRecord(value) || !isRecord(value.metadata)) {
      throw badReply(this.server, describe(target), "answered with something other than an object");
    }
    const object = value as unknown as KubeObject;
    if (!metadataOnly) return object;
    if (object.kind !== PARTIAL) throw this.#notPartial(target);
    // kubectl apply copies a Secret's data into this annotation.
    if (isSecret(target.type)) delete object.metadata.annotations?.[LAST_APPLIED];
    return object;
  }

  #notPartial(target: Target): Error {
    return badReply(this.server, describe(target), "sent whole objects where only metadata was asked for");
  }
}

/** Opens no connection until the first call. */
export function createCluster(connection: Connection): Cluster {
  return new HttpCluster(connection);
}
