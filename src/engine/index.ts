export { isPausedObject, PAUSE_ANNOTATION } from "../api/pause.ts";
export type { AdmissionEngine } from "./admission/call.ts";
export { mayAdmitIn } from "./admission/exemptions.ts";
export {
  type ActiveHook,
  type AdmissionSettings,
  type FailurePolicy,
  type HookType,
  isKnownByPlural,
} from "./admission/hook.ts";
export { type AdmissionPlan, type HookPlan, planAdmission } from "./admission/plan.ts";
export { type ReviewCall, Reviewer, type ReviewReply } from "./admission/reviewer.ts";
export { type Webhook, type WebhookEntry, webhookEntries } from "./admission/webhooks.ts";
export { MAX_REVIEW_BYTES } from "./admission/wire.ts";
export type { Bus, Delivery, DeliveryOutcome, QueueDepth, Queues } from "./bus.ts";
export type { ClusterCalls } from "./calls.ts";
export { withDeadline } from "./deadline.ts";
export type { CheckedAction, CheckedWrite } from "./decide/actions.ts";
export { APPLIED_ANNOTATION } from "./decide/children.ts";
export { type Address, type Engine, newRequest } from "./engine.ts";
export { classifyError, StoreError } from "./errors.ts";
export { REFUSALS } from "./fleet/breaker.ts";
export { resyncCluster } from "./fleet/catch-up.ts";
export { FirstCluster } from "./fleet/first-cluster.ts";
export { Fleet, type FleetEngineParts, logFor, type ServedCluster } from "./fleet/fleet.ts";
export { FleetWorker } from "./fleet/fleet-worker.ts";
export { type ClusterHealth, readHealth } from "./fleet/health.ts";
export {
  type Discover,
  type Discovered,
  discoverClusters,
  type FoundCluster,
  inventoryOf,
  readDiscovered,
} from "./fleet/inventory.ts";
export { type Connector, listMembers, type Member, settingsFor } from "./fleet/members.ts";
export { deliverToFleet, type FleetEventDelivery, oweOutsideEvents } from "./fleet/outside-events.ts";
export { listedTwice, readPins } from "./fleet/pins.ts";
export { fleetStoreOf } from "./fleet/store-view.ts";
export { keepCatchingUp, superviseFleet } from "./fleet/supervise.ts";
export { Forwarder, type ForwarderOptions } from "./forwarder/forwarder.ts";
export { lateStore } from "./late-store.ts";
export { type LogFields, type Logger, silentLogger } from "./logger.ts";
export type {
  FailedList,
  ForwarderReport,
  ObjectSample,
  Observer,
  ReconcileReport,
  ResyncReport,
  ReviewReport,
  WatchHealth,
  WatchIncident,
} from "./observer.ts";
export { type Outcome, traitsOf } from "./outcomes.ts";
export { deliverOutsideEvents, outsideEventRules } from "./outside-events.ts";
export { listOwnObjects } from "./own-objects.ts";
export { type Ownership, ownershipOf } from "./ownership.ts";
export { type ObjectPlan, type Plan, type Planner, plan } from "./plan.ts";
export { describeRefusal, preflight, refusalToStart } from "./preflight.ts";
export {
  type Budget,
  type BudgetUse,
  budgetOf,
  budgetSetting,
  describeRoom,
  readBudget,
} from "./records/budget.ts";
export type { Loop } from "./records/checkpoint.ts";
export {
  type Checkpoint,
  checkpointFamily,
  claimStateOf,
  dueAt,
  listCheckpoints,
  nextLookAt,
  readCheckpoint,
  resyncAt,
} from "./records/checkpoint.ts";
export { type Deletion, listDeletions, manifestOf } from "./records/deletions.ts";
export { readHistory } from "./records/history.ts";
export { bindCluster, checkCluster, clusterUid, readPinnedUid } from "./records/identity.ts";
export { isAlive, type Lease, readLease } from "./records/lease.ts";
export {
  ALL_HANDLERS,
  changePauses,
  isReleased,
  PAUSE_CACHE_MS,
  type Pause,
  type Pauses,
  pauseOf,
  RELEASED,
  readPauses,
  wasPausedByAnnotation,
} from "./records/pause.ts";
export { decodeOrSkip, type RecordKey, readRecord, updateRecord, writeRecord } from "./records/record.ts";
export {
  LATENCY_BOUNDS_MS,
  REVIEW_OUTCOMES,
  type RecordedReview,
  type ReviewOutcome,
  type ReviewTotals,
  readReviews,
} from "./records/reviews.ts";
export { hasSlot, readSlots, type SlotPool, slotsOf } from "./records/slots.ts";
export type { Summary, SummaryLine } from "./records/summary.ts";
export { recoverAlone } from "./recover.ts";
export { releaseObject } from "./release.ts";
export { readResyncStatus, resync } from "./resync/resync.ts";
export { scanCheckpoints } from "./resync/scan.ts";
export { announceOtherConfig, configsDifferSince, otherConfigUntil } from "./resync/standby.ts";
export {
  handlerNamed,
  isInNamespaces,
  modesOf,
  ownKindOf,
  ownSources,
  reachableShard,
  refTo,
  scopingNamespace,
} from "./routing.ts";
export type {
  ActiveHandler,
  ClusterEntry,
  EksCluster,
  Mode,
  Settings,
  Shard,
} from "./settings.ts";
export { clusterInFleet } from "./settings.ts";
export { answerSmoke, SMOKE_HANDLER, type SmokeAnswer, smokeAnswers, smokeRequest } from "./smoke.ts";
export {
  type Item,
  type ItemKey,
  type ItemPage,
  listItems,
  MAX_VALUE_BYTES,
  type PageQuery,
  type Store,
  type Write,
  type WriteResult,
} from "./store.ts";
export type { SpanAttributes, SpanSummary, Trace } from "./trace.ts";
export { type Triggered, trigger, unmatchedEvent } from "./trigger.ts";
export { isHot, isRecentLoop } from "./worker/hot-loop.ts";
export { linesOf, verbOf } from "./worker/summary.ts";
export { Worker } from "./worker/worker.ts";
