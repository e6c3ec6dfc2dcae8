import { isDeepStrictEqual } from "node:util";
import { boundedParts, type Cause } from "../../../events/request.ts";
import type { Index, Target, Watch } from "../../api/watches.ts";
import { messageOf } from "../../base/errors.ts";
import { fingerprint } from "../../base/fingerprint.ts";
import type { WatchEvent } from "../../kube/cluster.ts";
import { type GroupResource, type KubeObject, type ObjectKey, resourceName } from "../../kube/objects.ts";
import { type Engine, newRequest } from "../engine.ts";
import { refTo } from "../routing.ts";
import { withChange } from "./change-id.ts";
import type { EvidenceKeeper } from "./evidence.ts";
import type { Outbox } from "./outbox.ts";
import type { OwnIndex } from "./own-index.ts";
import type { Indexer } from "./stream.ts";
import { Totals } from "./totals.ts";

interface Related {
  readonly link: unknown;
  /** Undefined when every update counts. */
  readonly fingerprint: string | undefined;
}

export interface RelatedSource {
  readonly handler: string;
  readonly watch: Watch;
  readonly resource: GroupResource;
  readonly own: OwnIndex;
  /** The view of the indexes that the handler's functions get. */
  readonly index: Index;
  readonly evidence: EvidenceKeeper | undefined;
  /** The own objects that this resource can affect. */
  concerned(): Iterable<Target>;
}

function keyOf({ namespace, name }: ObjectKey): string {
  return `${namespace ?? ""}/${name}`;
}

/** Routes the changes of one related resource to the own objects that they affect. */
export class RelatedIndexer implements Indexer {
  readonly #engine: Engine;
  readonly #outbox: Outbox;
  readonly #source: RelatedSource;
  #objects = new Map<string, Related>();
  #totals: Totals | undefined;

  constructor(engine: Engine, outbox: Outbox, source: RelatedSource) {
    this.#engine = engine;
    this.#outbox = outbox;
    this.#source = source;
  }

  /** Undefined for a watch with no `fold`. */
  get totals(): Totals | undefined {
    return this.#totals;
  }

  linkOf(key: ObjectKey): unknown {
    return this.#objects.get(keyOf(key))?.link;
  }

  async replace(pages: AsyncIterable<KubeObject[]> | KubeObject[][]): Promise<void> {
    const { watch } = this.#source;
    const listed = new Map<string, Related>();
    const totals = watch.fold && new Totals(watch, this.#engine.clock);
    for await (const objects of pages) {
      for (const object of objects) {
        const related = this.#describe(object);
        if (related !== undefined) listed.set(keyOf(object.metadata), related);
        if (totals !== undefined) this.#fold(totals, { type: "ADDED", object }, undefined, related);
      }
    }
    this.#objects = listed;
    totals?.endList();
    this.#totals = totals;
  }

  changed(event: WatchEvent, deliver: boolean): void {
    const key = keyOf(event.object.metadata);
    const before = this.#objects.get(key);
    const after = this.#describe(event.object);
    if (event.type === "DELETED" || after === undefined) this.#objects.delete(key);
    else this.#objects.set(key, after);
    if (this.#totals !== undefined) this.#fold(this.#totals, event, before, after);
    if (deliver) this.#route(event, before, after);
  }

  replayed(event: WatchEvent): void {
    this.#route(event, undefined, this.#describe(event.object));
  }

  requestAll(): void {
    this.#request(this.#source.concerned(), "listed");
  }

  #fold(
    totals: Totals,
    { type, object }: WatchEvent,
    before: Related | undefined,
    after: Related | undefined,
  ): void {
    totals.sawTimesOf(object);
    if (after === undefined) return void totals.spoil(object);
    try {
      if (type === "DELETED") totals.fold(object, before, undefined);
      else if (before === undefined || !isDeepStrictEqual(before.link, after.link))
        totals.fold(object, before, after);
    } catch (error) {
      this.#warn(error);
      totals.spoil(object);
    }
  }

  #route({ type, object }: WatchEvent, before: Related | undefined, after: Related | undefined): void {
    const { watch, index, resource } = this.#source;
    if (type === "ADDED" && watch.ignoreCreation) return void this.#checkAfterCreation(after);
    if (after === undefined) return void this.requestAll();
    const relinked = before !== undefined && !isDeepStrictEqual(before.link, after.link);
    if (
      type === "MODIFIED" &&
      !relinked &&
      after.fingerprint !== undefined &&
      after.fingerprint === before?.fingerprint
    )
      return;
    try {
      this.#request(watch.route(after.link, index, resource), "related", object);
      if (relinked) this.#request(watch.route(before.link, index, resource), "related", object);
      // A DELETED counts too: one update can both change the link and end the object.
      if (type !== "ADDED" && before === undefined) {
        this.#request(
          watch.routeUnknown?.(after.link, index, resource) ?? this.#source.concerned(),
          "related",
          object,
        );
      }
    } catch (error) {
      this.#warn(error);
      this.requestAll();
    }
  }

  #checkAfterCreation(created: Related | undefined): void {
    const { watch, index, resource, own, evidence } = this.#source;
    if (created === undefined || !evidence?.checksChanges) return;
    try {
      for (const target of watch.route(created.link, index, resource))
        for (const entry of own.find(target)) evidence.checkSoon(entry);
    } catch (error) {
      this.#warn(error);
    }
  }

  #request(targets: Iterable<Target>, cause: Cause, changed?: KubeObject): void {
    const { handler, own, evidence, resource } = this.#source;
    for (const target of targets) {
      for (const entry of own.find(target)) {
        if (entry.shard === undefined) continue;
        const address = { handler, object: refTo(entry, entry), shard: entry.shard };
        const request = withChange(
          this.#engine.log,
          newRequest(this.#engine, address, cause),
          resource,
          changed,
        );
        const asked =
          target.parts === undefined ? request : { ...request, parts: boundedParts(target.parts) };
        // After a list, the handler's other watches may be unsure too.
        this.#outbox.add(
          evidence !== undefined && cause === "related" ? evidence.attachTo(asked, entry) : asked,
        );
        evidence?.checkSoon(entry);
      }
    }
  }

  #describe(object: KubeObject): Related | undefined {
    const { watch, resource } = this.#source;
    try {
      return {
        link: watch.link(object, resource),
        fingerprint: watch.changesIn && fingerprint(watch.changesIn(object, resource)),
      };
    } catch (error) {
      this.#warn(error);
      return undefined;
    }
  }

  #warn(error: unknown): void {
    const { handler, resource } = this.#source;
    this.#engine.log.warn(
      { handler, resource: resourceName(resource), error: messageOf(error) },
      "a watch's function threw; its change counts for every object",
    );
  }
}
