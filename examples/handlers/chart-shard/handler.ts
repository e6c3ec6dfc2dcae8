import { allow, defineHandler, defineKind, isLabelKey, keep, patch, warn, z } from "shardloop";

const labelled = z.object({ labels: z.record(z.string(), z.string()).optional() });

export const HelmRelease = defineKind({
  group: "helm.toolkit.fluxcd.io",
  version: "v2",
  kind: "HelmRelease",
  plural: "helmreleases",
  // Only the fields that the handler reads.
  schema: z.object({ spec: z.object({ chart: z.object({ metadata: labelled.optional() }).optional() }) }),
});

/** Holds the value that this handler wrote, which tells it from one that a person chose. */
const COPIED = "example.com/chart-shard";

/**
 * Flux generates a HelmChart for a HelmRelease, but does not pass on the release's shard label.
 * This copies it to spec.chart.metadata.labels, so that both are on one shard.
 */
export default defineHandler({
  name: "chart-shard",
  options: z.strictObject({
    label: z.string().refine(isLabelKey, "This is not a label key").default("sharding.fluxcd.io/key"),
  }),
  for: HelmRelease,
  // Flux writes the status all the time, and none of that matters here.
  changesIn: ({ metadata, spec }, { label }) => [metadata.labels?.[label], spec.chart],
  permissions: [allow(HelmRelease, "patch")],

  reconcile(release, { options: { label } }) {
    const { chart } = release.spec;
    if (chart === undefined)
      return { notes: [keep(release, "it uses chartRef, so Flux generates no chart")] };
    const wanted = release.metadata.labels?.[label];
    const current = chart.metadata?.labels?.[label];
    if (current === wanted) return {};
    if (current !== undefined && current !== release.metadata.annotations?.[COPIED]) {
      const message = `someone else put its chart on ${current}`;
      const event = { type: "Warning", reason: "ChartOnOtherShard", message } as const;
      return { notes: [warn(release, message, { event })] };
    }
    // One patch sets both, so no crash can come between them. null removes a key.
    const changes = {
      metadata: { annotations: { [COPIED]: wanted ?? null } },
      spec: { chart: { metadata: { labels: { [label]: wanted ?? null } } } },
    };
    return { actions: [patch(release, changes, `its chart belongs on ${wanted ?? "the default shard"}`)] };
  },
});
