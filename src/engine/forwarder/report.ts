import type { ObjectRef } from "../../../events/request.ts";
import type { Engine } from "../engine.ts";
import type { ForwarderReport } from "../observer.ts";
import { modesOf, refTo } from "../routing.ts";
import type { HandlerWatches } from "./handler-watches.ts";
import type { OwnObject } from "./own-index.ts";

const MAX_EXAMPLES = 10;
// With the two lengths, this keeps the report within one stored value.
const MAX_WATCHES = 300;
const MAX_ERROR_LENGTH = 300;
const MAX_SELECTOR_LENGTH = 100;

class Sample {
  count = 0;
  readonly examples: { handler: string; object: ObjectRef }[] = [];

  add(handler: string, entry: OwnObject): void {
    if (this.count++ < MAX_EXAMPLES) this.examples.push({ handler, object: refTo(entry, entry) });
  }
}

export function buildReport(
  { settings, clock }: Engine,
  handlers: readonly HandlerWatches[],
  unsent: number,
): ForwarderReport {
  const objectsByShard = new Map(settings.shards.map(({ name }) => [name, 0]));
  const [unsharded, overlapping] = [new Sample(), new Sample()];
  for (const { name, own } of handlers) {
    for (const entry of own.all()) {
      if (entry.shard === undefined) unsharded.add(name, entry);
      else objectsByShard.set(entry.shard, (objectsByShard.get(entry.shard) ?? 0) + 1);
      if (entry.overlapping) overlapping.add(name, entry);
    }
  }
  const all = handlers.flatMap((handler) => handler.health());
  const troubledFirst =
    all.length <= MAX_WATCHES
      ? all
      : all.toSorted((a, b) => Number(a.state === "watching") - Number(b.state === "watching"));
  return {
    at: clock.now(),
    modes: modesOf(settings),
    watchSelector: settings.watchSelector?.text,
    watches: troubledFirst.slice(0, MAX_WATCHES).map((watch) => ({
      ...watch,
      labelSelector: watch.labelSelector?.slice(0, MAX_SELECTOR_LENGTH),
      error: watch.error?.slice(0, MAX_ERROR_LENGTH),
    })),
    objectsByShard: Object.fromEntries(objectsByShard),
    unsharded: { ...unsharded },
    overlapping: { ...overlapping },
    unsent,
  };
}
