import type { AdmissionReader } from "../../api/admission.ts";
import type { Handler } from "../../api/handler.ts";
import type { Kind } from "../../api/kind.ts";
import { Service } from "../../api/kinds.ts";
import { subresource } from "../../api/permissions.ts";
import type { ClusterReader, Query, SharedQuery } from "../../api/reader.ts";
import { listPages } from "../../kube/cluster.ts";
import type { KubeObject, ResourceType } from "../../kube/objects.ts";
import type { ClusterCalls } from "../calls.ts";
import { classifyError } from "../errors.ts";
import { namespacesToRead } from "../routing.ts";
import type { ActiveHandler, Settings } from "../settings.ts";
import { Access } from "./access.ts";
import { isMadeBy, madeForSelector } from "./children.ts";
import { dryRunCreate } from "./dry-run.ts";
import { requireKey } from "./keys.ts";
import { versionsSince } from "./own-versions.ts";
import { requireSharedQuery } from "./shared-query.ts";
import type { SharedReads } from "./shared-reads.ts";

export interface ReaderInputs {
  readonly calls: ClusterCalls;
  readonly shared: SharedReads;
  readonly settings: Settings;
  readonly handler: ActiveHandler;
  readonly kind: Kind;
  readonly object: KubeObject;
  /** When the newest of the requests that this reconcile answers was made. */
  readonly requestedAt: number;
}

/** Whether `sharedList` may answer from a list that began before the call, and if so whom it tells. */
export type EarlierLists = { readonly allowed: false } | { readonly allowed: true; onUse(): void };

interface LiveReaderInputs extends Omit<ReaderInputs, "handler" | "kind" | "object"> {
  readonly handler: { readonly definition: Pick<Handler, "for"> };
  readonly access: Access;
}

/** The reads that are about no object in particular. */
export function createLiveReader(
  { calls, shared, settings, handler, access, requestedAt }: LiveReaderInputs,
  earlierLists: EarlierLists,
): AdmissionReader {
  function forgetStaleDiscovery(type: ResourceType, error: unknown): never {
    if (["kind-not-served", "version-not-served"].includes(classifyError(error).is)) shared.forget(type);
    throw error;
  }

  const list: ClusterCalls["list"] = (type, options) =>
    calls.list(type, options).catch((error: unknown) => forgetStaleDiscovery(type, error));

  function namespacesOf(type: ResourceType, { namespace }: Query): readonly (string | undefined)[] {
    return namespace === undefined ? namespacesToRead(settings, handler, type) : [namespace];
  }

  async function* rawPages(
    type: ResourceType,
    query: Query,
    metadataOnly: boolean,
  ): AsyncGenerator<KubeObject[]> {
    const { labelSelector, fieldSelector } = query;
    for (const namespace of namespacesOf(type, query)) {
      access.require("list", type, { namespace });
      for await (const page of listPages({ list }, type, {
        namespace,
        labelSelector,
        fieldSelector,
        metadataOnly,
      })) {
        yield page.items;
      }
    }
  }

  async function* pages<T extends KubeObject>(kind: Kind<T>, query: Query = {}): AsyncGenerator<T[]> {
    for await (const items of rawPages(kind, query, false)) yield items.map((item) => kind.check(item));
  }

  async function sharedList<T extends KubeObject, Kept>(
    kind: Kind<T>,
    query: SharedQuery<T, Kept>,
  ): Promise<Kept[]> {
    requireSharedQuery(kind, query);
    const inEach: unknown[][] = [];
    for (const namespace of namespacesOf(kind, query)) {
      access.require("list", kind, { namespace });
      const wanted = { kind, namespace, keep: query.keep };
      const mayWatch = access.allows("watch", kind, { namespace });
      const asker = { calls: { list, watch: calls.watch }, mayWatch, requestedAt };
      if (earlierLists.allowed) {
        const { kept, isEarlier } = await shared.lists.recent(wanted, asker, query.maxAge);
        if (isEarlier) earlierLists.onUse();
        inEach.push(kept);
      } else inEach.push(await shared.lists.current(wanted, asker));
    }
    return inEach.flat() as Kept[];
  }

  return {
    async get(kind, key) {
      requireKey(kind, key);
      access.require("get", kind, key);
      const object = await calls.get(kind, key).catch((error: unknown) => forgetStaleDiscovery(kind, error));
      return object && kind.check(object);
    },
    async list<T extends KubeObject>(kind: Kind<T>, query?: Query) {
      const all: T[] = [];
      for await (const items of pages(kind, query)) for (const item of items) all.push(item);
      return all;
    },
    pages,
    sharedList,
    metadataPages: (type, query = {}) => rawPages(type, query, true),
    discover: (resource) => shared.discover(resource),
    serverVersion: () => shared.serverVersion(),
    async proxy(request) {
      access.require("get", subresource(Service, "proxy"), {
        namespace: request.namespace,
        name: request.service,
      });
      return calls.proxy(request);
    },
  };
}

export function createReader(inputs: ReaderInputs, earlierLists: EarlierLists): ClusterReader {
  const { calls, shared, handler, kind: ownKind, object: own, requestedAt } = inputs;
  const access = Access.of(handler);
  const live = createLiveReader({ ...inputs, access }, earlierLists);
  const replays = new Map<string, Promise<KubeObject[] | undefined>>();
  return {
    ...live,
    dryRunCreate: (kind, manifest) => dryRunCreate(inputs, kind, manifest),
    async ownedNames(kind) {
      access.require("list", kind, { namespace: own.metadata.namespace });
      return shared.owners.namesOwnedBy(own, kind, requestedAt);
    },
    async made<T extends KubeObject>(kind: Kind<T>) {
      const made: T[] = [];
      for await (const items of live.pages(kind, { labelSelector: madeForSelector(own) }))
        made.push(
          ...items.filter((item) => isMadeBy({ handler: handler.definition.name, owner: own }, kind, item)),
        );
      return made;
    },
    async versionsSince<T extends KubeObject>(since: string) {
      const replay = replays.get(since) ?? versionsSince(calls, ownKind, own, since);
      replays.set(since, replay);
      return (await replay)?.map((version) => ownKind.check(version) as T);
    },
  };
}
