import type { ObjectRef } from "../../../events/request.ts";
import type { Admission } from "../../api/admission.ts";
import type { Handler } from "../../api/handler.ts";
import type { Outcome, SummaryLine } from "../../engine/index.ts";
import type { KubeObject } from "../../kube/objects.ts";

export interface Configuration {
  /** The handler's section of the config, as you would write it. */
  readonly options?: object;
  /** The rest of the config, such as `shards`, `mode` or `limits`. */
  readonly config?: object;
}

export interface ScenarioOptions extends Configuration {
  readonly handler: Handler | Admission;
  /** Whether the API server calls the handler's admission hooks. Default: only those of a policy. */
  readonly admission?: boolean;
  /** A hook that throws or hangs does not fail the scenario, so that the test can look at it. */
  readonly allowFailedReviews?: boolean;
  /** Repeats the scenario with a crash after each write and effect, then with duplicated and with lost events. */
  readonly faults?: boolean;
  /** The path of a kubeconfig for the engine, such as one with only the generated RBAC. The test stays the administrator. */
  readonly kubeconfig?: string;
  /** Removes from an object what may differ between two runs, before end states are compared. */
  normalize?(object: KubeObject): KubeObject | undefined;
}

export interface SettleOptions {
  /** A failed reconcile is neither retried nor thrown, so that the test can look at it. */
  readonly allowFailures?: boolean;
}

export interface Write {
  readonly verb: "apply" | "create" | "patch" | "delete";
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  readonly subresource?: string;
}

export interface Planned {
  readonly object: ObjectRef;
  readonly shard: string | undefined;
  /** Each action and note, with its reason. */
  readonly entries: readonly SummaryLine[];
  readonly error?: string;
  /** Why an action, and those after it, cannot be made yet. */
  readonly blocked?: string;
}

export interface Reconcile extends Planned {
  readonly outcome: Outcome;
  readonly causes: readonly string[];
  readonly gauges?: Readonly<Record<string, number>>;
}

export interface RecordedEvent {
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  readonly involvedObject: { readonly kind: string; readonly namespace?: string; readonly name: string };
}

export interface Fault {
  /** Completes "With ...". */
  readonly name: string;
  /** Counted from 1. */
  readonly crashAfterWrite?: number;
  readonly crashAfterEffect?: number;
  readonly events?: "duplicated" | "lost";
}
