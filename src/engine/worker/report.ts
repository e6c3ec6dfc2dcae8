import { describeObject } from "../../../events/request.ts";
import { messageOf } from "../../base/errors.ts";
import type { LogFields, Logger } from "../logger.ts";
import { traitsOf } from "../outcomes.ts";
import type { Checkpoint } from "../records/checkpoint.ts";
import { appendHistory } from "../records/history.ts";
import type { Summary } from "../records/summary.ts";
import { isHot } from "./hot-loop.ts";
import { logFieldsOf } from "./log-fields.ts";
import type { ReconcileInputs, ReconcileResult } from "./reconcile.ts";
import { isNews, verbOf } from "./summary.ts";

function logSummary(log: Logger, fields: LogFields, { outcome, message, entries }: Summary): void {
  for (const line of entries) {
    const { type, object: target, reason, at } = line;
    const level = type === "warning" ? "warn" : type === "keep" || type === "info" ? "debug" : "info";
    log[level](
      { ...fields, reason, at: at && new Date(at).toISOString() },
      `${verbOf(line)} ${describeObject(target)}`,
    );
  }
  if (message !== undefined)
    log[traitsOf(outcome).trouble ? "warn" : "info"]({ ...fields, outcome }, message);
}

/** Tells metrics and traces of every reconcile, the log of every write, and both log and history of any news. */
export async function reportReconcile(
  { engine, address, trace }: Pick<ReconcileInputs, "engine" | "address" | "trace">,
  claimed: Checkpoint,
  result: ReconcileResult,
  startedAt: number,
): Promise<Summary> {
  const { outcome, message, code, entries, made, decision, timedOut = false } = result;
  const { causes = [], since = startedAt, changes } = claimed.taken ?? {};
  const durationMs = engine.clock.now() - startedAt;
  const gauges = decision?.gauges;
  const requeued = decision?.requeue !== undefined;
  engine.observer.reconciled?.({
    ...address,
    outcome,
    causes,
    requestedAt: since,
    startedAt,
    durationMs,
    writes: made.map(({ verb }) => verb),
    timedOut,
    requeued,
    gauges,
  });
  trace?.end({
    type: "reconcile",
    ...address,
    cluster: engine.settings.clusterName,
    outcome,
    failed: Boolean(traitsOf(outcome).failed),
    errorType: result.errorType,
    durationMs,
    attributes: {
      "shardloop.shard": address.shard,
      "shardloop.causes": causes,
      "shardloop.changes": changes,
      "shardloop.wait_ms": Math.max(startedAt - since, 0),
    },
  });
  engine.observer.decided?.({ ...address, outcome, message, decision, made });

  const summary = {
    at: startedAt,
    durationMs,
    shard: address.shard,
    causes,
    outcome,
    entries,
    message,
    code,
    gauges,
    ...(decision?.routine && { routine: true }),
    ...(decision?.usedEvidence && { usedEvidence: true }),
  };
  const fields = logFieldsOf(address, claimed);
  engine.log.debug({ ...fields, outcome, causes, durationMs }, "reconciled");
  if (isHot(result.loop, startedAt) && !isHot(claimed.loop, startedAt)) {
    const { why, managers } = result.loop;
    engine.log.warn(
      { ...fields, why, managers },
      "this object is in a hot loop, and is being slowed; `shardloop status` says more",
    );
  }
  const news = isNews(summary, claimed.last);
  if (engine.observer.decided === undefined && (news || made.length > 0))
    logSummary(engine.log, fields, summary);
  if (news) {
    await appendHistory(engine, address.handler, address.object, summary).catch((error: unknown) =>
      engine.log.warn(
        { handler: address.handler, error: messageOf(error) },
        "could not save a decision to the history",
      ),
    );
  }
  return summary;
}
