import { type Cause, describeObject, type ObjectRef, objectId } from "../../../events/request.ts";
import { isPausedObject } from "../../api/pause.ts";
import { messageOf } from "../../base/errors.ts";
import { fingerprint } from "../../base/fingerprint.ts";
import type { WatchEvent } from "../../kube/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { type Engine, newRequest } from "../engine.ts";
import { isFinalizedEarly, ownershipOf } from "../ownership.ts";
import { checkpointFamily } from "../records/checkpoint.ts";
import { decodeOrSkip } from "../records/record.ts";
import { hasSlot, type SlotPool, slotsOf } from "../records/slots.ts";
import { idPrefixOf, isInNamespaces, type OwnSource, reachableShard, refTo } from "../routing.ts";
import { listItems } from "../store.ts";
import { withChange } from "./change-id.ts";
import type { Outbox } from "./outbox.ts";
import type { OwnIndex, OwnObject } from "./own-index.ts";
import { type References, UNKNOWN_REFERENCES } from "./references.ts";
import type { Indexer } from "./stream.ts";

/** Indexes one kind of a handler's own objects, and requests those that change. */
export class OwnIndexer implements Indexer {
  readonly #engine: Engine;
  readonly #outbox: Outbox;
  readonly #source: OwnSource;
  readonly #index: OwnIndex;
  readonly #references: References;
  /** As last read. */
  #slots: SlotPool | undefined;
  /** The objects whose slot is being looked for. A later change makes the answer needless. */
  readonly #lookingFor = new Map<string, KubeObject>();

  constructor(engine: Engine, outbox: Outbox, source: OwnSource, index: OwnIndex, references: References) {
    this.#engine = engine;
    this.#outbox = outbox;
    this.#source = source;
    this.#index = index;
    this.#references = references;
  }

  async replace(pages: AsyncIterable<KubeObject[]> | KubeObject[][]): Promise<void> {
    const unseen = new Map(this.#entries().map((entry) => [objectId(entry), entry]));
    this.#slots = await slotsOf(this.#engine.store, this.#source.handler).catch(() => this.#slots);
    for await (const objects of pages) {
      for (const object of objects) {
        const ref = this.#refOf(object);
        unseen.delete(objectId(ref));
        this.#index.set(ref, this.#describe(ref, object));
      }
    }
    for (const entry of unseen.values()) this.#index.set(entry, undefined);
  }

  changed({ type, object }: WatchEvent, deliver: boolean): void {
    const ref = this.#refOf(object);
    const before = this.#index.get(ref);
    this.#lookingFor.delete(objectId(ref));
    const after = type === "DELETED" ? undefined : this.#describe(ref, object);
    this.#index.set(ref, after);
    if (type !== "DELETED" && before !== undefined) void this.#lookForSlot(ref, object, after);
    const unchanged = after?.fingerprint !== undefined && after.fingerprint === before?.fingerprint;
    if (!deliver || unchanged || (before ?? after) === undefined) return;
    // An object that has left every shard, or the cluster, still has a checkpoint to bring up to date.
    this.#request(ref, after?.shard ?? before?.shard ?? (after ? undefined : null), "changed", object);
  }

  /** An object that `concerns` leaves out is ours for as long as it has a slot, which only the store knows. */
  async #lookForSlot(ref: ObjectRef, object: KubeObject, indexed: OwnObject | undefined): Promise<void> {
    const { settings, store } = this.#engine;
    const { handler } = this.#source;
    if (!handler.definition.slots || ownershipOf(settings, handler, { ref, object, hasSlot: false }).ours)
      return;
    this.#lookingFor.set(objectId(ref), object);
    this.#slots = await slotsOf(store, handler).catch(() => this.#slots);
    if (this.#lookingFor.get(objectId(ref)) !== object) return;
    this.#lookingFor.delete(objectId(ref));
    if (this.#index.get(ref) === indexed) this.#index.set(ref, this.#describe(ref, object));
  }

  replayed({ object }: WatchEvent): void {
    const { settings } = this.#engine;
    const ref = this.#refOf(object);
    if (!isInNamespaces(settings.namespaces, ref)) return;
    // It may have had a slot then, and the worker will see whose it is now.
    const { shard } =
      this.#index.get(ref) ?? ownershipOf(settings, this.#source.handler, { ref, object, hasSlot: true });
    this.#request(ref, shard ?? null, "changed", object);
  }

  requestAll(): void {
    for (const entry of this.#entries()) this.#request(refTo(entry, entry), entry.shard, "listed");
  }

  async requestVanished(): Promise<void> {
    const { store, log } = this.#engine;
    const family = checkpointFamily(this.#source.handler.definition.name);
    for await (const item of listItems(store, family.partition, idPrefixOf(this.#source))) {
      const checkpoint = decodeOrSkip(family, item, log);
      if (checkpoint === undefined || this.#index.get(checkpoint.object)?.shard !== undefined) continue;
      this.#request(checkpoint.object, checkpoint.shard, "listed");
    }
  }

  /** A shard of null means any; undefined means that nobody needs to know. */
  #request(object: ObjectRef, shard: string | null | undefined, cause: Cause, changed?: KubeObject): void {
    if (shard === undefined) return;
    const address = {
      handler: this.#source.handler.definition.name,
      object,
      shard: reachableShard(this.#engine.settings, shard),
    };
    const request = newRequest(this.#engine, address, cause);
    this.#outbox.add(withChange(this.#engine.log, request, this.#source.kind, changed));
  }

  #refOf({ metadata }: KubeObject): ObjectRef {
    return refTo(this.#source.kind, metadata);
  }

  #entries(): OwnObject[] {
    const { kind, namespace } = this.#source;
    const candidates = namespace === undefined ? this.#index.all() : this.#index.inNamespace(namespace);
    return [...candidates].filter((entry) => entry.kind === kind.kind && entry.group === kind.group);
  }

  /** Undefined for an object that is none of this handler's business. */
  #describe(ref: ObjectRef, object: KubeObject): OwnObject | undefined {
    const { settings, log } = this.#engine;
    const { handler } = this.#source;
    const { definition, options } = handler;
    const { labels = {}, uid, deletionTimestamp, finalizers } = object.metadata;
    const ownership = ownershipOf(settings, handler, { ref, object, hasSlot: hasSlot(ref, this.#slots) });
    if (!ownership.ours) return undefined;
    const { shard, overlapping: overlap } = ownership;
    const entry = { ...ref, labels, shard, overlapping: overlap.length > 0 };

    const before = this.#index.get(ref);
    const fields = { handler: definition.name, object: describeObject(ref) };
    if (shard === undefined && (before === undefined || before.shard !== undefined)) {
      log.warn(
        fields,
        "no shard matches this object, so it is not reconciled; relabel it or add a catch-all shard",
      );
    } else if (entry.overlapping && !before?.overlapping) {
      log.warn({ ...fields, shards: overlap }, "several shards match this object; the first takes it");
    }

    try {
      const summary = definition.summarize?.(object, options);
      const references = this.#references.of(object);
      const always = [
        uid,
        deletionTimestamp,
        definition.finalizer && finalizers,
        isPausedObject(object),
        shard,
        ownership.leftOut,
        ownership.awaitsDeletion,
        isFinalizedEarly(definition, object, options),
        summary,
        references,
      ];
      return {
        ...entry,
        summary,
        references,
        fingerprint: definition.changesIn && fingerprint([always, definition.changesIn(object, options)]),
      };
    } catch (error) {
      log.warn(
        { ...fields, error: messageOf(error) },
        "the handler's summarize, changesIn or references threw; every change will count",
      );
      const references = this.#references.areUsed ? UNKNOWN_REFERENCES : undefined;
      return { ...entry, summary: undefined, references, fingerprint: undefined };
    }
  }
}
