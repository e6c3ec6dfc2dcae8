import { isDeepStrictEqual } from "node:util";
import {
  allow,
  defineHandler,
  keep,
  mergePatchBetween,
  Namespace,
  type Note,
  patchStatus,
  subresource,
  TerminalError,
  wait,
  warn,
  z,
} from "../../../api/index.ts";
import { countingPermissions, quotaOptions } from "../usage/access.ts";
import { describeUsage, listOf, reportGaps } from "../usage/report.ts";
import { namesAbove } from "../usage/usage.ts";
import { countForStatus } from "./count.ts";
import { quotaHooks } from "./enforce/hooks.ts";
import { isOpenShift, NOT_ON_OPENSHIFT } from "./enforce/openshift.ts";
import { NO_SHARD, unenforcedLimits } from "./enforce/problems.ts";
import { evidence } from "./evidence.ts";
import { ClusterResourceQuota, type QuotaStatus } from "./kind.ts";
import { membershipOf } from "./membership.ts";
import { nextLogs, nextSchedule, scheduleSchema, timerFor } from "./schedule.ts";
import { describeStatusChange, nextStatus } from "./status.ts";
import { enforcingWatch, namespaceWatch, summarize, usageWatch } from "./watches.ts";

export { clusterQuotaWithCrd } from "./crd.ts";
export { ClusterResourceQuota };

/** The reason leaves the amounts out, so that there is one Event and not one for each further pod. */
function overLimit(quota: ClusterResourceQuota, { used, hard = {} }: QuotaStatus, names: string[]): Note {
  const message = `Over the limit: ${describeUsage(used, hard, names)}`;
  return warn(quota, `over the limit for ${listOf(names.toSorted())}`, {
    event: { type: "Warning", reason: "QuotaExceeded", message },
  });
}

/** All of the status but the usage. */
function limitsAndMembers(status: ClusterResourceQuota["status"]): unknown {
  return [status?.total?.hard, status?.namespaces?.map(({ namespace }) => namespace)];
}

export default defineHandler({
  name: "cluster-quota",
  options: quotaOptions.extend({
    enforce: z
      .boolean()
      .optional()
      .describe("Refuse, through admission, what would exceed a quota. Not on OpenShift"),
  }),
  state: scheduleSchema,
  sideEffects: false,
  for: ClusterResourceQuota,
  changesIn: (quota) => quota.spec,
  summarize: (quota, { enforce }) => summarize(quota, enforce),
  watches: ({ enforce }) => [namespaceWatch, enforce ? enforcingWatch : usageWatch],
  evidence,
  admission: ({ enforce, count }) => (enforce ? quotaHooks(count) : []),
  preflight: async ({ options, cluster }) =>
    options.enforce && (await isOpenShift(cluster)) ? [NOT_ON_OPENSHIFT] : [],
  diagnose: (quota, { enforce, count }, { shard }) =>
    enforce ? [...(shard === undefined ? [NO_SHARD] : []), ...unenforcedLimits(quota, count)] : [],
  permissions: (options) => [
    allow(subresource(ClusterResourceQuota, "status"), "patch"),
    allow(Namespace, "get"),
    ...countingPermissions(options),
  ],
  // Without `enforce`, nothing refuses what exceeds a cluster quota on plain Kubernetes, so people need an alarm for it.
  cloudWatchMetrics: { ClusterQuotasOverLimit: { gauge: "names_over_limit", above: 0 } },

  async reconcile(quota, context) {
    const { now, state: schedule = { due: [] } } = context;
    const membership = membershipOf(quota.spec.selector);
    if ("invalid" in membership) {
      throw new TerminalError(`spec.selector.labels is not valid: ${membership.invalid}. Correct the quota.`);
    }
    const count = context.options.enforce
      ? (await import("./enforce/count.ts")).countForAdmission
      : countForStatus;
    const counted = await count(quota, membership, schedule, context);
    const { hasLeft, sweep, entries, gaps, timers, logs, watched, pollAt, reserved } = counted;

    const status = nextStatus(quota, entries, hasLeft);
    const reason = status === undefined ? "" : describeStatusChange(quota.status, status);
    const { total = {}, namespaces: members } = status ?? {};
    const exceeded = namesAbove(total.used, total.hard);
    const { notes, uncounted, failure } = reportGaps(quota, gaps);
    if (exceeded.length > 0) notes.push(overLimit(quota, total, exceeded));
    for (const { problem, remedy } of context.options.enforce
      ? unenforcedLimits(quota, context.options.count)
      : [])
      notes.push(warn(quota, `${problem}. ${remedy}`, { inStatus: true }));
    if (reserved?.count) {
      const where = listOf(reserved.namespaces);
      notes.push(
        wait(
          quota,
          `room is reserved in ${where}, until a count finds what was admitted or shows that it failed`,
        ),
      );
    }
    if (reason === "") {
      const summary = `up to date: ${describeUsage(total.used, total.hard ?? {})}`;
      notes.push(keep(quota, members?.length ? summary : "no namespace matches the selector"));
    }

    // Where evidence came, the forwarder is watching, and an earlier recheck would only cost a list.
    const due = schedule.due.filter(([namespace]) => !watched.has(namespace));
    const state = {
      ...nextSchedule({ ...schedule, due }, timers, sweep, now),
      logs: nextLogs(schedule, logs, hasLeft),
    };
    return {
      actions: status && reason ? [patchStatus(quota, mergePatchBetween(quota.status, status), reason)] : [],
      notes,
      state,
      routine: isDeepStrictEqual(limitsAndMembers(quota.status), limitsAndMembers(status)),
      ...timerFor(state, now, pollAt),
      // A retry in mid-sweep would ask for another sweep. The schedule has the namespaces that failed.
      failure: sweep === undefined ? failure : undefined,
      gauges: {
        member_namespaces: members?.length ?? 0,
        names_over_limit: exceeded.length,
        names_not_counted: uncounted,
        ...(reserved && { open_reservations: reserved.count }),
      },
    };
  },
});
