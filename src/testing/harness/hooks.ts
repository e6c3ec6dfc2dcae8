import { describeObject } from "../../../events/request.ts";
import { isPolicy } from "../../api/admission.ts";
import { ShardloopError } from "../../base/errors.ts";
import type { AdmissionEngine, ReviewReport } from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { LocalHooks } from "../local-hooks.ts";
import type { RunScope } from "./run-scope.ts";
import type { ScenarioOptions } from "./types.ts";

/** A scenario's admission hooks, which the real API server calls. */
export class ScenarioHooks {
  readonly reviews: ReviewReport[] = [];
  readonly #admin: Cluster;
  readonly #scope: RunScope;
  #served: LocalHooks | undefined;

  constructor(admin: Cluster, scope: RunScope) {
    this.#admin = admin;
    this.#scope = scope;
  }

  /** Replaces those that were served before. */
  async serve(
    engine: AdmissionEngine,
    { handler, admission = isPolicy(handler) }: ScenarioOptions,
  ): Promise<void> {
    await this.close();
    if (!admission || engine.settings.admission === undefined) return;
    const { serveLocalHooks } = await import("../local-hooks.ts");
    const { namespace } = this.#scope;
    const isOthers = `request.namespace.matches('^test-[0-9a-f]{8}') && !request.namespace.startsWith('${namespace}')`;
    this.#served = await serveLocalHooks(
      { ...engine, observer: { reviewed: (report) => this.reviews.push(report) } },
      {
        name: namespace,
        admin: this.#admin,
        matchConditions: [
          { name: "shardloop.dev/this-run", expression: `!has(request.namespace) || !(${isOthers})` },
        ],
      },
    );
  }

  /** Under `failurePolicy: Ignore` a broken policy allows everything, which a test would take for success. */
  requireNoFailures(cause?: unknown): void {
    const failed = this.reviews.find(({ outcome }) => outcome === "failed");
    if (failed === undefined) return;
    throw new ShardloopError(
      "REVIEW_FAILED",
      `${failed.hook} failed to review ${describeObject(failed.object)}: ${failed.message}\n` +
        "If the test expects that, set the option allowFailedReviews.",
      { cause },
    );
  }

  async close(): Promise<void> {
    const served = this.#served;
    this.#served = undefined;
    await served?.close();
  }
}
