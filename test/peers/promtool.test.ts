import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, it } from "vitest";
import { findProgram } from "../../src/testing/programs/find.ts";
import { newDirectory, removeDirectories } from "../infra/support.ts";
import { alerts, promtool, RULES_FILE } from "../monitoring/support.ts";

afterAll(removeDirectories);

const ONE = 'job="shardloop", instance="one"';
const EU = 'job="fleet", cluster="eu"';
const EU_UNWATCHED = { [`shardloop_watch_state{${EU}, state="watching"}`]: "1x10 stale" };
const WATCH = `${ONE}, controller="c", resource="pods"`;
const reviews = (le: string) => `shardloop_admission_review_seconds_bucket{${ONE}, hook="h", le="${le}"}`;

/** A value for each minute. It has a burst, a short failure and two silent connections, none of which is worth an alert. */
const HEALTHY = {
  [`shardloop_resync_requests_total{${ONE}}`]: "0+1x30",
  [`controller_runtime_max_concurrent_reconciles{${ONE}, shard="a"}`]: "10x30",
  [`shardloop_watch_state{${WATCH}, state="watching"}`]: "1x30",
  [`shardloop_watch_stalls_total{${WATCH}}`]: "0x10 1x10 2x10",
  [`workqueue_depth{${ONE}, name="a"}`]: "0x20 900x10",
  [`shardloop_shard_stalled_seconds{${ONE}, shard="a"}`]: "0x27 61+60x2",
  [`up{${ONE}}`]: "1x30",
  'up{job="shardloop", instance="restarting"}': "0x30",
  [`shardloop_unsent_requests{${ONE}}`]: "0x30",
  [`shardloop_dead_letters{${ONE}, shard="a"}`]: "0x30",
  [`shardloop_failing_objects{${ONE}}`]: "0x20 3x10",
  [`shardloop_over_budget_objects{${ONE}}`]: "0x30",
  [`shardloop_unsharded_objects{${ONE}}`]: "0x30",
  [`shardloop_resync_failed_lists_total{${ONE}}`]: "0x27 1x3",
  [`shardloop_admission_reviews_total{${ONE}, hook="h", outcome="failed"}`]: "0x27 1x3",
  [`shardloop_admission_reviews_total{${ONE}, hook="h", outcome="refused"}`]: "0+9x30",
  [reviews("1")]: "0+10x30",
  [reviews("2.5")]: "0+10x30",
  [reviews("+Inf")]: "0+10x30",
  // A fleet. The cluster "old" has been removed from it.
  [`shardloop_cluster_up{${EU}}`]: "1x30",
  [`shardloop_watch_state{${EU}, state="watching"}`]: "1x30",
  [`controller_runtime_max_concurrent_reconciles{${EU}, shard="a"}`]: "10x30",
  'controller_runtime_max_concurrent_reconciles{job="fleet", cluster="old", shard="a"}': "10x30",
  // Another controller, whose metrics have the same names.
  'up{job="other", instance="two"}': "0x30",
  'workqueue_depth{job="other", instance="two", name="a"}': "900x30",
  'controller_runtime_max_concurrent_reconciles{job="other", instance="two"}': "1x30",
};

/** The series that each trouble changes, and the one alert that must then fire. */
const TROUBLES: [alert: string | undefined, series: Record<string, string>][] = [
  [undefined, {}],
  ["ShardloopDown", { [`shardloop_resync_requests_total{${ONE}}`]: "0x10 stale" }],
  ["ShardloopNoForwarder", { [`shardloop_watch_state{${WATCH}, state="watching"}`]: "1x10 stale" }],
  ["ShardloopDown", { 'up{job="shardloop-new", instance="three"}': "0x30" }],
  ["ShardloopStalledShard", { [`shardloop_shard_stalled_seconds{${ONE}, shard="a"}`]: "0x20 61+60x10" }],
  ["ShardloopNoForwarder", EU_UNWATCHED],
  ["ShardloopClusterDown", { ...EU_UNWATCHED, [`shardloop_cluster_up{${EU}}`]: "1x10 0x20" }],
  ["ShardloopStalledWatch", { [`shardloop_watch_state{${WATCH}, state="stalled"}`]: "1x30" }],
  ["ShardloopWatchesGoSilent", { [`shardloop_watch_stalls_total{${WATCH}}`]: "0x10 1x5 2x5 3x10" }],
  ["ShardloopBacklog", { [`workqueue_depth{${ONE}, name="a"}`]: "900x30" }],
  ["ShardloopBacklog", { [`shardloop_unsent_requests{${ONE}}`]: "900x30" }],
  ["ShardloopDeadLetters", { [`shardloop_dead_letters{${ONE}, shard="a"}`]: "0x28 1x2" }],
  ["ShardloopFailingObjects", { [`shardloop_failing_objects{${ONE}}`]: "3x30" }],
  ["ShardloopDeletionBudget", { [`shardloop_over_budget_objects{${ONE}}`]: "0x28 1x2" }],
  ["ShardloopUnshardedObjects", { [`shardloop_unsharded_objects{${ONE}}`]: "1x30" }],
  ["ShardloopResyncFailing", { [`shardloop_resync_failed_lists_total{${ONE}}`]: "0+4x30" }],
  [
    "ShardloopAdmissionFailing",
    { [`shardloop_admission_reviews_total{${ONE}, hook="h", outcome="failed"}`]: "0+1x30" },
  ],
  ["ShardloopAdmissionSlow", { [reviews("1")]: "0+5x30" }],
];

it("fires each alert for its own trouble, and none for a healthy installation", async () => {
  const tests = TROUBLES.map(([alert, changed]) => ({
    name: alert ?? "healthy",
    interval: "1m",
    input_series: Object.entries({ ...HEALTHY, ...changed }).map(([series, values]) => ({ series, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: "30m",
        exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
      },
    ],
  }));
  const file = join(newDirectory(), "tests.json");
  writeFileSync(file, JSON.stringify({ rule_files: [RULES_FILE], tests }));
  const path = await findProgram(promtool);

  for (const args of [
    ["check", "rules", RULES_FILE],
    ["test", "rules", file],
  ])
    expect((await promisify(execFile)(path, args)).stdout).toContain("SUCCESS");
  expect(new Set(TROUBLES.flatMap(([alert]) => alert ?? []))).toEqual(
    new Set(alerts.map(({ alert }) => alert)),
  );
});
