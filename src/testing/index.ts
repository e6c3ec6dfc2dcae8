export type { ReviewReport } from "../engine/index.ts";
export {
  type ApplyOptions,
  type AuditEvent,
  type AuditFilter,
  type ControlPlane,
  type ControlPlaneOptions,
  type Manifests,
  startControlPlane,
} from "./control-plane.ts";
export { crdOf } from "./crd-of.ts";
export type { EffectMatch, EffectRun } from "./harness/effects.ts";
export { runScenario } from "./harness/run-scenario.ts";
export type { Scenario } from "./harness/scenario.ts";
export type {
  Planned,
  Reconcile,
  RecordedEvent,
  ScenarioOptions,
  SettleOptions,
  Write,
} from "./harness/types.ts";
