import { boundedEvidence, type Figure, MAX_EVIDENCE_BYTES, type Versions } from "../../../events/evidence.ts";
import { boundedParts, describeObject, objectId, type ReconcileRequest } from "../../../events/request.ts";
import type { Evidence, Folded, Seen } from "../../api/evidence.ts";
import type { Kind } from "../../api/kind.ts";
import type { Watch } from "../../api/watches.ts";
import { messageOf } from "../../base/errors.ts";
import { jsonBytes } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { type Engine, newRequest } from "../engine.ts";
import { refTo } from "../routing.ts";
import type { ActiveHandler } from "../settings.ts";
import { warnOnce } from "../warn-once.ts";
import type { Outbox } from "./outbox.ts";
import type { OwnIndex, OwnObject } from "./own-index.ts";
import type { Indexer } from "./stream.ts";
import type { Witnesses } from "./witnesses.ts";

const CHECK_EVERY_MS = 2000;
const CHECKS = 4;

const NOT_WATCHED =
  "the handler's evidence asks for the total of a watch that is not in its watches, so there is none; list that very watch under watches";
const NO_FOLD =
  "the handler's evidence asks for the total of a watch that has no fold, so there is none; give the watch a fold";
const TOO_LARGE = `a figure of the handler's evidence is over ${MAX_EVIDENCE_BYTES / 1024} KiB, so it is not sent and the object is read live; make the figure smaller`;

interface Sources {
  readonly engine: Engine;
  readonly outbox: Outbox;
  readonly handler: ActiveHandler;
  readonly evidence: Evidence;
  readonly watches: readonly Watch[];
  readonly own: OwnIndex;
  readonly witnesses: Witnesses;
}

/** Works out one handler's evidence, and requests the objects that it shows to be out of date. */
export class EvidenceKeeper {
  readonly #sources: Sources;
  readonly #remembered = new Map<string, { readonly uid: string; readonly memory: unknown }>();
  readonly #checks = new Map<string, { left: number; readonly cancel: () => void }>();
  #isActive = false;

  constructor(sources: Sources) {
    this.#sources = sources;
  }

  /** The last forwarder's checks ended with it. */
  activate(): void {
    this.#isActive =
      this.#sources.evidence.isOutOfDate !== undefined && this.#sources.handler.mode === "apply";
    for (const entry of this.#sources.own.all()) this.checkSoon(entry);
  }

  stop(): void {
    this.#isActive = false;
    for (const { cancel } of this.#checks.values()) cancel();
  }

  /** The indexer of an own kind, with each version remembered once it has been indexed. */
  remembering(kind: Kind, indexer: Indexer): Indexer {
    const remember = (object: KubeObject, isNext: boolean): void => this.#remember(kind, object, isNext);
    async function* listed(pages: Parameters<Indexer["replace"]>[0]): AsyncGenerator<KubeObject[]> {
      for await (const objects of pages) {
        yield objects;
        for (const object of objects) remember(object, false);
      }
    }
    return {
      replace: async (pages) => {
        await indexer.replace(listed(pages));
        const present = new Set(Array.from(this.#sources.own.all(), objectId));
        for (const id of this.#remembered.keys()) if (!present.has(id)) this.#remembered.delete(id);
      },
      changed(event, deliver) {
        indexer.changed(event, deliver);
        remember(event.object, true);
      },
      replayed: (event) => indexer.replayed(event),
      requestAll: () => indexer.requestAll(),
      requestVanished: async () => indexer.requestVanished?.(),
    };
  }

  /** The request, with a figure for each thing that it asks for and that the watches can vouch for. */
  attachTo(request: ReconcileRequest, entry: OwnObject): ReconcileRequest {
    const figures = (request.parts ?? [undefined]).flatMap(
      (part): Figure | [] =>
        this.#ask(entry, (seen, held) => {
          const text = JSON.stringify(this.#sources.evidence.figure(seen, part));
          // A copy, since a total may be changed in place while the request waits.
          return text === undefined ? undefined : { part, at: seen.now, ...held, value: JSON.parse(text) };
        }) ?? [],
    );
    if (figures.length === 0) return request;
    const evidence = boundedEvidence(figures);
    if (evidence?.length !== figures.length) this.#warnIfTooLarge(entry, figures);
    return { ...request, evidence };
  }

  /** Many parts that only overflow together are no mistake. */
  #warnIfTooLarge(entry: OwnObject, figures: readonly Figure[]): void {
    const { engine, handler } = this.#sources;
    const bytes = Math.max(...figures.map(jsonBytes));
    if (bytes > MAX_EVIDENCE_BYTES)
      warnOnce(engine.log, handler, TOO_LARGE, { object: describeObject(entry), bytes });
  }

  get checksChanges(): boolean {
    return this.#isActive;
  }

  /** A check that is already on its way is not put off, or a busy object would never have one. */
  checkSoon(entry: OwnObject, left = CHECKS): void {
    if (!this.#isActive || left === 0) return;
    const id = objectId(entry);
    const { clock, checkTimers = clock } = this.#sources.engine;
    const planned = this.#checks.get(id);
    if (planned !== undefined) planned.left = left;
    else this.#checks.set(id, { left, cancel: checkTimers.after(CHECK_EVERY_MS, () => this.#check(entry)) });
  }

  #check(planned: OwnObject): void {
    const { engine, outbox, handler, evidence, own } = this.#sources;
    const { left = 1 } = this.#checks.get(objectId(planned)) ?? {};
    this.#checks.delete(objectId(planned));
    const entry = own.get(planned);
    if (entry?.shard === undefined) return;
    const answer = this.#ask(entry, (seen) => evidence.isOutOfDate?.(seen));
    if (answer === false || (Array.isArray(answer) && answer.length === 0)) return;
    this.checkSoon(entry, left - 1);
    if (answer === undefined) return;
    const address = { handler: handler.definition.name, object: refTo(entry, entry), shard: entry.shard };
    const parts = answer === true ? undefined : boundedParts(answer);
    outbox.add(this.attachTo({ ...newRequest(engine, address, "related"), parts }, entry));
  }

  #remember(kind: Kind, object: KubeObject, isNext: boolean): void {
    const { engine, evidence, own } = this.#sources;
    const ref = refTo(kind, object.metadata);
    const { uid } = object.metadata;
    const earlier = this.#remembered.get(objectId(ref));
    this.#remembered.delete(objectId(ref));
    const entry = own.get(ref);
    if (entry === undefined) return;
    try {
      const known = isNext && earlier?.uid === uid ? earlier.memory : undefined;
      this.#remembered.set(objectId(ref), {
        uid,
        memory: evidence.remember?.(object, known, engine.clock.now()),
      });
      this.checkSoon(entry);
    } catch (error) {
      this.#warn(entry, error);
    }
  }

  /** `held` gains the version of each watch that the question reads. */
  #ask<T>(
    entry: OwnObject,
    question: (seen: Seen, held: Pick<Figure, "uid" | "versions">) => T,
  ): T | undefined {
    const { engine, handler, watches, witnesses } = this.#sources;
    const remembered = this.#remembered.get(objectId(entry));
    const resourceVersion = witnesses.ownVersion(entry);
    if (remembered === undefined || resourceVersion === undefined) return undefined;
    const now = engine.clock.now();
    const versions: Versions = { [`own ${entry.kind}`]: resourceVersion };
    const folded: Seen["folded"] = <Total>(...[watch, where]: Parameters<Seen["folded"]>) => {
      if (!watches.some((one) => one === watch)) warnOnce(engine.log, handler, NOT_WATCHED);
      else if (watch.fold === undefined) warnOnce(engine.log, handler, NO_FOLD);
      const namespace = where !== undefined && "namespace" in where ? where.namespace : entry.namespace;
      const stream = witnesses.totals(watch, where?.resource, namespace);
      if (stream !== undefined) versions[stream.id] = stream.version;
      return stream?.totals.of(namespace, now, stream.version) as Folded<Total> | undefined;
    };
    try {
      const seen = { object: entry, memory: remembered.memory, resourceVersion, now, folded };
      return question(seen, { uid: remembered.uid, versions });
    } catch (error) {
      this.#warn(entry, error);
      return undefined;
    }
  }

  #warn(entry: OwnObject, error: unknown): void {
    const { engine, handler } = this.#sources;
    engine.log.warn(
      { handler: handler.definition.name, object: describeObject(entry), error: messageOf(error) },
      "a function of the handler's evidence threw; the object is read live",
    );
  }
}
