import type { GroupResource, KubeObject, Manifest, ObjectKey, ResourceType } from "./objects.ts";
import type { ServerVersion } from "./version.ts";

export interface CallOptions {
  signal?: AbortSignal;
}

export interface ReadOptions extends CallOptions {
  /** Asks for PartialObjectMetadata, so that no body (a Secret's data) leaves the server. */
  metadataOnly?: boolean;
}

export interface SelectOptions extends ReadOptions {
  /** Absent: every namespace. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

export interface ListOptions extends SelectOptions {
  /** At most this many. A page of large objects has fewer. */
  limit?: number;
  continue?: string;
}

export interface ListPage {
  /** Each has its apiVersion and kind, which the server leaves out for built-in types. */
  items: KubeObject[];
  resourceVersion: string;
  /** Absent on the last page. */
  continue?: string;
}

export interface WatchOptions extends SelectOptions {
  resourceVersion: string;
  /** The server ends the watch after this long. One that stays silent well beyond it throws. */
  timeoutSeconds: number;
  /** Called when the server has accepted the watch. */
  onOpen?: () => void;
}

export interface WatchEvent {
  /** A BOOKMARK's object has only `metadata.resourceVersion`. */
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: KubeObject;
}

export interface ChangeOptions extends CallOptions {
  /** Awaited before a write that met a 429 or a 401 is sent again. What it throws ends the call, with nothing written. */
  beforeRetry?: () => Promise<void>;
}

export interface WriteOptions extends ChangeOptions {
  subresource?: string;
  /** Default: `shardloop`. */
  fieldManager?: string;
  /** The server answers as it would, and stores nothing. */
  dryRun?: boolean;
}

export interface PatchOptions extends WriteOptions {
  /** A JSON merge patch (the default) or a server-side apply. */
  type?: "merge" | "apply";
  force?: boolean;
}

export interface DeleteOptions extends ChangeOptions {
  preconditions?: { uid: string; resourceVersion: string };
  gracePeriodSeconds?: number;
}

export interface ServedResource extends ResourceType {
  readonly verbs: readonly string[];
  /** What else kubectl takes for its name: its singular and its short names. */
  readonly aliases?: readonly string[];
}

export interface ProxyRequest extends CallOptions {
  namespace: string;
  /** The whole path segment, such as `web:http`. */
  service: string;
  path: string;
  /** A longer reply throws. */
  maxBytes: number;
}

export interface ProxyReply {
  status: number;
  body: string;
}

/**
 * One API server. A refusal throws ApiError, a type that is not installed KindNotServedError, one that
 * has only other versions VersionNotServedError, and anything else a ShardloopError.
 * Reads are consistent: they never ask for a cached answer.
 */
export interface Cluster {
  /** The server's URL, for messages. */
  readonly server: string;
  /** Undefined only when the server says that this very object does not exist. */
  get(type: ResourceType, key: ObjectKey, options?: ReadOptions): Promise<KubeObject | undefined>;
  list(type: ResourceType, options?: ListOptions): Promise<ListPage>;
  /** One connection, with bookmarks. It never reconnects, and leaving the loop closes it. */
  watch(type: ResourceType, options: WatchOptions): AsyncIterable<WatchEvent>;
  create(type: ResourceType, manifest: Manifest, options?: WriteOptions): Promise<KubeObject>;
  update(type: ResourceType, object: KubeObject, options?: WriteOptions): Promise<KubeObject>;
  patch(type: ResourceType, key: ObjectKey, body: object, options?: PatchOptions): Promise<KubeObject>;
  /** Dependants are collected in the background. A missing object throws a 404. */
  delete(type: ResourceType, key: ObjectKey, options?: DeleteOptions): Promise<void>;
  /** The most preferred version that serves the resource, or undefined if none does. */
  discover(resource: GroupResource, options?: CallOptions): Promise<ServedResource | undefined>;
  serverVersion(options?: CallOptions): Promise<ServerVersion>;
  /** A GET through the API server's service proxy. Any status is returned, and no redirect followed. */
  proxy(request: ProxyRequest): Promise<ProxyReply>;
  close(): Promise<void>;
}

const PAGE_SIZE = 500;

/** The pages of one consistent list. */
export async function* listPages(
  cluster: Pick<Cluster, "list">,
  type: ResourceType,
  options: ListOptions = {},
): AsyncGenerator<ListPage> {
  let token = options.continue;
  do {
    const page: ListPage = await cluster.list(type, { limit: PAGE_SIZE, ...options, continue: token });
    yield page;
    token = page.continue;
  } while (token !== undefined);
}
