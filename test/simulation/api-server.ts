import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { applyMergePatch } from "../../src/api/merge-patch.ts";
import type { Cluster, ListOptions, WatchEvent, WatchOptions } from "../../src/kube/cluster.ts";
import { ApiError, KindNotServedError, VersionNotServedError } from "../../src/kube/errors.ts";
import { type ObjectKey, type ResourceType, timestampOf } from "../../src/kube/objects.ts";
import { matchesSelector, parseSelector } from "../../src/kube/selector.ts";
import { kindNamed, withMetadata } from "./kinds.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

const PAGE_SIZE = 3;

export interface Change extends WatchEvent {
  version: number;
  object: any;
  before: any;
}

export interface Write {
  process: Process;
  /** The last two are effects, which happen outside the cluster. `destroy` is one that deletes. */
  verb: "create" | "patch" | "apply" | "delete" | "effect" | "destroy";
  kind: string;
  key: ObjectKey;
  body: any;
  signal: AbortSignal | undefined;
}

/** What becomes of a write in place of success. */
export interface Interference {
  error: ApiError;
  /** It takes effect all the same. */
  lands?: boolean;
  afterMs?: number;
}

interface ServerEvents {
  changed: [Change];
  /** As the process decides to send it. */
  sending: [Write];
  /** Either object is undefined if there was none. */
  landed: [Write, before: any, after: any];
  /** The server answered with an error. */
  failed: [Write, ApiError];
  restored: [];
  watching: [Process, ResourceType, WatchOptions, { readonly hasEnded: boolean }];
}

function view(object: any, metadataOnly: boolean | undefined): any {
  if (!metadataOnly || object === undefined) return object;
  return { apiVersion: "meta.k8s.io/v1", kind: "PartialObjectMetadata", metadata: object.metadata };
}

function selecting(labelSelector: string | undefined): (object: any) => boolean {
  const selector = labelSelector ? parseSelector(labelSelector) : [];
  return (object) => object !== undefined && matchesSelector(selector, object.metadata.labels);
}

/** Of the fields that a manager owns, only annotations are kept, since they are what shows a mark to be true. */
function managedBy(manager: string | undefined, operation: string, manifest: any): any {
  const annotations = Object.keys(manifest.metadata.annotations ?? {}).map((key) => [`f:${key}`, {}]);
  const fieldsV1 = { "f:metadata": { "f:annotations": Object.fromEntries(annotations) } };
  return withMetadata(manifest, { managedFields: [{ manager, operation, fieldsV1 }] });
}

/** As much of an API server as the engine touches: versions, preconditions, finalizers, pages and history. */
export class ApiServer extends EventEmitter<ServerEvents> {
  /** Webhooks and the like. The first that answers decides. */
  readonly interferers: ((write: Write) => Interference | undefined)[] = [];
  /** By kind: the object as it is stored, where that differs from what was sent. */
  readonly normalizers = new Map<string, (object: any) => any>();
  readonly #world: World;
  /** By kind, where it is not v1. Null if the kind is not installed. */
  #servedVersions = new Map<string, string | null>();
  readonly #events = new Set<string>();
  readonly #watchers = new Set<{ kind: string; wake(): void }>();
  #objects = new Map<string, any>();
  #lists: { version: number; items: any[] }[] = [];
  #history: Change[] = [];
  #version = 1;
  #compactedAt = 0;
  #uids = 0;
  /** Each one ends every open watch. */
  #restarts = 0;

  constructor(world: World) {
    super();
    this.setMaxListeners(0);
    this.#world = world;
    this.put({ apiVersion: "v1", kind: "Namespace", metadata: { name: "kube-system" } });
  }

  get version(): number {
    return this.#version;
  }

  all(kind?: string): any[] {
    return [...this.#objects.values()].filter((object) => (kind ?? object.kind) === object.kind);
  }

  find(kind: string, { namespace, name }: ObjectKey): any {
    return this.#objects.get(`${kind}/${namespace}/${name}`);
  }

  put(given: any): any {
    const before = this.find(given.kind, given.metadata);
    const object = this.normalizers.get(given.kind)?.(given) ?? given;
    if (before === undefined)
      return this.#commit(
        "ADDED",
        withMetadata(object, { uid: `uid-${++this.#uids}`, generation: 1 }),
        before,
      );
    if (isDeepStrictEqual(object, before)) return before;
    const { deletionTimestamp, finalizers } = object.metadata;
    if (deletionTimestamp && !finalizers?.length) return this.#commit("DELETED", before, before);
    const generation = before.metadata.generation + (isDeepStrictEqual(object.spec, before.spec) ? 0 : 1);
    return this.#commit("MODIFIED", withMetadata(object, { generation }), before);
  }

  /** For a new object that admission has seen, and so has its uid already. */
  putWithUid(object: any): any {
    return this.#commit("ADDED", object, undefined);
  }

  remove(object: any): any {
    const { finalizers, deletionTimestamp = timestampOf(this.#world.now) } = object.metadata;
    if (finalizers?.length) return this.put(withMetadata(object, { deletionTimestamp }));
    return this.#commit("DELETED", object, object);
  }

  compact(): void {
    this.#compactedAt = this.#version;
    this.#history = [];
    this.#wakeWatchers();
  }

  servedVersion(kind: string): string | null {
    const version = this.#servedVersions.get(kind);
    return version === undefined ? "v1" : version;
  }

  /** Null uninstalls the kind, and its objects with it. */
  serve(kind: string, version: string | null): void {
    this.#world.trace(() => `${kind} is served as ${version}`);
    if (version === null) for (const object of this.all(kind)) this.remove(object);
    this.#servedVersions.set(kind, version);
    this.#wakeWatchers(kind);
  }

  /** Returns the way to restore it. The rest of the cluster uses up many versions in between. */
  snapshot(): () => void {
    const [objects, version] = [new Map(this.#objects), this.#version + 1];
    const servedVersions = new Map(this.#servedVersions);
    this.#version += 100_000;
    return () => {
      this.#world.trace(() => `etcd is restored to ${version}`);
      this.#objects = objects;
      this.#servedVersions = servedVersions;
      this.#version = version;
      this.#lists = this.#lists.map(() => ({ version: 0, items: [] }));
      this.#restarts++;
      this.compact();
      this.emit("restored");
    };
  }

  clientFor(process: Process): Cluster {
    const unused = () => Promise.reject(new Error("the simulation's handlers make no such call"));
    const send = (type: ResourceType, write: Omit<Write, "process" | "kind">, effect: (live: any) => any) =>
      this.#send(type, { ...write, process, kind: type.kind }, effect);
    return {
      server: "simulation",
      get: (type, key, options) =>
        process.call(() => view(this.find(this.#served(type), key), options?.metadataOnly)),
      list: (type, options = {}) => process.call(() => this.#page(type, options)),
      watch: (type, options) => this.#announcedWatch(process, type, options),
      create: (type, body: any, options) =>
        options?.dryRun
          ? process.call(() => this.normalizers.get(this.#served(type))?.(body) ?? body)
          : send(type, { verb: "create", key: body.metadata, body, signal: options?.signal }, (live) => {
              if (live) throw new ApiError(409, "exists");
              if (type.kind !== "Event") return this.put(managedBy(options?.fieldManager, "Update", body));
              if (this.#events.has(body.metadata.name)) throw new ApiError(409, "exists");
              this.#events.add(body.metadata.name);
              return body;
            }),
      patch: (type, key, given, { type: how, subresource, signal, fieldManager } = {}) => {
        const body = JSON.parse(JSON.stringify(given));
        return send(type, { verb: how === "apply" ? "apply" : "patch", key, body, signal }, (live) => {
          const patched: any = applyMergePatch(
            live,
            how === "apply" ? managedBy(fieldManager, "Apply", body) : body,
          );
          if (subresource === "status") return this.put({ ...live, status: patched.status });
          return this.put(live?.status === undefined ? patched : { ...patched, status: live.status });
        });
      },
      delete: async (type, key, { preconditions, signal } = {}) => {
        const body = { metadata: preconditions };
        await send(type, { verb: "delete", key, body, signal }, (live) => this.remove(live));
      },
      discover: ({ plural }) =>
        process.call(() => {
          const { check: _, ...type } = kindNamed(plural[0]!.toUpperCase() + plural.slice(1, -1));
          const version = this.servedVersion(type.kind);
          return version === null ? undefined : { ...type, version, verbs: ["get", "list", "watch"] };
        }),
      update: unused,
      serverVersion: unused,
      proxy: unused,
      close: async () => {},
    };
  }

  /** An effect meets the same faults of its process as a write, and the same checks, but no webhook. */
  sendOutside(write: Write, change: () => void): Promise<void> {
    const done = write.process.call(() => {
      this.#world.trace(() => `${write.process.name} tries to ${write.verb} ${write.key.name}`);
      change();
      this.emit("landed", write, undefined, undefined);
    }, 15);
    this.emit("sending", write);
    return done;
  }

  #served(type: ResourceType): string {
    const version = this.servedVersion(type.kind);
    if (version === null) throw new KindNotServedError(type);
    if (version !== type.version) throw new VersionNotServedError(type, [version]);
    return type.kind;
  }

  #send(type: ResourceType, write: Write, effect: (live: any) => any): Promise<any> {
    const { process, verb, kind, key, body } = write;
    const land = () => {
      const live = this.find(this.#served(type), key);
      const { uid, resourceVersion } = body.metadata ?? {};
      // An apply that creates ignores its resourceVersion, but not its uid.
      if (live === undefined && (verb === "patch" || verb === "delete")) throw new ApiError(404, "not found");
      if (uid !== undefined && uid !== live?.metadata.uid) throw new ApiError(409, "another uid");
      if (live && (resourceVersion ?? live.metadata.resourceVersion) !== live.metadata.resourceVersion)
        throw new ApiError(409, "conflict");
      this.#world.trace(() => `${process.name} does ${verb} ${kind} ${key.name}`);
      const written = effect(live);
      this.emit("landed", write, live, this.find(kind, key));
      return written;
    };
    const serve = async () => {
      try {
        let interference: Interference | undefined;
        for (const interfere of this.interferers) interference ??= interfere(write);
        if (interference === undefined) return land();
        if (interference.lands) land();
        await new Promise<void>((resolve) => process.clock.after(interference.afterMs ?? 0, resolve));
        throw interference.error;
      } catch (error) {
        this.#world.trace(() => `${process.name} fails to ${verb} ${kind} ${key.name}: ${error}`);
        if (error instanceof ApiError) this.emit("failed", write, error);
        throw error;
      }
    };
    // Freezing between the deadline check and the write is the dangerous place, so it happens more here.
    const written = process.call(serve, 15);
    this.emit("sending", write);
    return written;
  }

  #commit(type: Change["type"], given: any, before: any): any {
    const version = ++this.#version;
    const object = withMetadata(given, { resourceVersion: String(version) });
    const key = `${object.kind}/${object.metadata.namespace}/${object.metadata.name}`;
    if (type === "DELETED") this.#objects.delete(key);
    else this.#objects.set(key, object);
    const change = { type, version, object, before };
    this.#world.trace(() => {
      const { uid, labels, annotations, finalizers, deletionTimestamp } = object.metadata;
      const shown = {
        labels,
        annotations,
        finalizers,
        deletionTimestamp,
        ...object.spec,
        status: object.status,
      };
      return `${type} ${key} ${uid} @${version} ${JSON.stringify(shown)}`;
    });
    this.#history.push(change);
    this.emit("changed", change);
    this.#wakeWatchers(object.kind);
    return object;
  }

  #page(
    type: ResourceType,
    { namespace, fieldSelector, labelSelector, limit, metadataOnly, continue: token }: ListOptions,
  ) {
    const kind = this.#served(type);
    if (token === undefined) {
      const name = fieldSelector?.replace("metadata.name=", "");
      const items = this.all(kind)
        .filter(selecting(labelSelector))
        .filter(
          ({ metadata }) =>
            (namespace ?? metadata.namespace) === metadata.namespace &&
            (name ?? metadata.name) === metadata.name,
        );
      this.#lists.push({ version: this.#version, items });
    }
    const [list, offset] = token?.split(":").map(Number) ?? [this.#lists.length - 1, 0];
    const { version, items } = this.#lists[list!]!;
    if (version < this.#compactedAt) throw new ApiError(410, "the list has expired");
    const end = offset! + Math.min(limit ?? PAGE_SIZE, PAGE_SIZE);
    return {
      items: items.slice(offset, end).map((item) => view(item, metadataOnly)),
      resourceVersion: String(version),
      continue: end < items.length ? `${list}:${end}` : undefined,
    };
  }

  async *#announcedWatch(
    process: Process,
    type: ResourceType,
    options: WatchOptions,
  ): AsyncGenerator<WatchEvent> {
    const watch = { hasEnded: false };
    this.emit("watching", process, type, options, watch);
    try {
      yield* this.#watch(process, type, options);
    } finally {
      watch.hasEnded = true;
    }
  }

  /** From a version that the server has not reached, a watch is accepted and stays silent. */
  async *#watch(process: Process, type: ResourceType, options: WatchOptions): AsyncGenerator<WatchEvent> {
    let position = Number(options.resourceVersion);
    const restarts = await process.call(() => this.#served(type) && this.#restarts);
    options.onOpen?.();
    const selects = selecting(options.labelSelector);
    const closesAt = this.#world.now + options.timeoutSeconds * 1000;
    while (!options.signal?.aborted) {
      if (restarts !== this.#restarts) throw new Error("the connection was lost");
      if (position < this.#compactedAt) throw new ApiError(410, "too old");
      const next = this.#history.find(
        ({ version, object }) => version > position && object.kind === type.kind,
      );
      if (next !== undefined) {
        position = next.version;
        const [was, is] = [selects(next.before), next.type !== "DELETED" && selects(next.object)];
        if (!was && !is) continue;
        const event = {
          type: is ? (was ? "MODIFIED" : "ADDED") : "DELETED",
          object:
            is || next.type === "DELETED"
              ? next.object
              : withMetadata(next.before, { resourceVersion: String(position) }),
        } as const;
        yield await process.call(() => ({
          type: event.type,
          object: view(event.object, options.metadataOnly),
        }));
        continue;
      }
      if (this.servedVersion(type.kind) !== type.version) return;
      position = Math.max(position, this.#version);
      if (this.#world.now >= closesAt) {
        if (position > this.#version) return;
        return yield { type: "BOOKMARK", object: { metadata: { resourceVersion: String(position) } } as any };
      }
      await this.#nextChange(process, type.kind, closesAt, options.signal);
    }
    options.signal?.throwIfAborted();
  }

  #wakeWatchers(kind?: string): void {
    for (const watcher of this.#watchers) if ((kind ?? watcher.kind) === watcher.kind) watcher.wake();
  }

  #nextChange(process: Process, kind: string, until: number, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        cancel();
        this.#watchers.delete(watcher);
        signal?.removeEventListener("abort", wake);
        process.clock.after(0, resolve);
      };
      const watcher = { kind, wake };
      const cancel = this.#world.after(until - this.#world.now, wake);
      this.#watchers.add(watcher);
      signal?.addEventListener("abort", wake);
    });
  }
}
