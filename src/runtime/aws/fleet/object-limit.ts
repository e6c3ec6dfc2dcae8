import type { Cluster, SelectOptions } from "../../../kube/cluster.ts";
import type { ResourceType } from "../../../kube/objects.ts";

/**
 * Counts the objects that a forwarder lists and watches, and calls `onOver` when there are too many. A process
 * cannot tell how much of its memory is one cluster's, so this stands in for that.
 */
export function withObjectLimit(cluster: Cluster, most: number, onOver: () => void): Cluster {
  const counts = new Map<string, number>();
  /** By the token of a list's next page. */
  const listedBefore = new Map<string | undefined, number>();
  let total = 0;
  function count(type: ResourceType, options: SelectOptions, change: (before: number) => number): void {
    const { namespace, labelSelector, fieldSelector } = options;
    const key = JSON.stringify([type.group, type.plural, namespace, labelSelector, fieldSelector]);
    const before = counts.get(key) ?? 0;
    const after = Math.max(change(before), 0);
    counts.set(key, after);
    total += after - before;
    if (total > most) onOver();
  }
  const counted: Pick<Cluster, "list" | "watch"> = {
    async list(type, options = {}) {
      const page = await cluster.list(type, options);
      // A list of one only asks for the current version.
      if (options.limit === 1) return page;
      const listed = (listedBefore.get(options.continue) ?? 0) + page.items.length;
      listedBefore.delete(options.continue);
      if (page.continue !== undefined) listedBefore.set(page.continue, listed);
      count(type, options, () => listed);
      return page;
    },
    async *watch(type, options) {
      for await (const event of cluster.watch(type, options)) {
        if (event.type === "ADDED") count(type, options, (before) => before + 1);
        if (event.type === "DELETED") count(type, options, (before) => before - 1);
        yield event;
      }
    },
  };
  return { ...cluster, ...counted };
}
