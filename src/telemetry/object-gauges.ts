import { Gauge, type Registry } from "prom-client";
import { objectId } from "../../events/request.ts";
import type { ReconcileReport } from "../engine/index.ts";
import { traitsOf } from "../engine/index.ts";

/** The figures that handlers return for their objects, each as a gauge `shardloop_object_<name>`. */
export class ObjectGauges {
  readonly #registry: Registry;
  readonly #families = new Map<string, Gauge>();
  readonly #moreLabels: readonly string[];
  readonly #byObject = new Map<string, { labels: Record<string, string>; names: readonly string[] }>();

  constructor(registry: Registry, moreLabels: readonly string[] = []) {
    this.#registry = registry;
    this.#moreLabels = moreLabels;
  }

  forget(cluster: string | undefined): void {
    for (const [key, { labels }] of this.#byObject) if (labels.cluster === cluster) this.#remove(key);
  }

  update({ handler, object, outcome, gauges }: ReconcileReport, cluster?: string): void {
    const { left } = traitsOf(outcome);
    if (!left && gauges === undefined) return;
    const key = `${cluster ?? ""} ${handler} ${objectId(object)}`;
    const labels = {
      ...(cluster !== undefined && { cluster }),
      controller: handler,
      kind: object.kind,
      namespace: object.namespace ?? "",
      name: object.name,
    };
    this.#remove(key);

    // One name that Prometheus refuses would spoil the whole scrape.
    const figures = Object.entries(left ? {} : (gauges ?? {})).filter(
      ([name, value]) => /^\w+$/.test(name) && typeof value === "number",
    );
    for (const [name, value] of figures) this.#family(name).set(labels, value);
    const names = figures.map(([name]) => name);
    if (names.length > 0) this.#byObject.set(key, { labels, names });
  }

  #remove(key: string): void {
    const { labels = {}, names = [] } = this.#byObject.get(key) ?? {};
    for (const name of names) this.#family(name).remove(labels);
    this.#byObject.delete(key);
  }

  #family(name: string): Gauge {
    const family =
      this.#families.get(name) ??
      new Gauge({
        name: `shardloop_object_${name}`,
        help: `The handler's figure ${name}, from the object's last reconcile.`,
        labelNames: [...this.#moreLabels, "controller", "kind", "namespace", "name"],
        registers: [this.#registry],
      });
    this.#families.set(name, family);
    return family;
  }
}
