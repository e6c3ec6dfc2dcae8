import * as z from "zod";

export { formatDuration, parseDuration } from "../base/duration.ts";
export { messageOf, ShardloopError } from "../base/errors.ts";
export type { Json } from "../base/json.ts";
export { isRecord } from "../base/json.ts";
export { isNewer as isNewerVersion } from "../base/versions.ts";
export type { ProxyReply, ServedResource } from "../kube/cluster.ts";
export { ApiError, hasStatus, KindNotServedError, VersionNotServedError } from "../kube/errors.ts";
export type {
  GroupResource,
  KubeObject,
  Labels,
  ManagedFieldsEntry,
  Manifest,
  ObjectKey,
  ObjectMeta,
  OwnerReference,
  ResourceType,
} from "../kube/objects.ts";
export { groupOf, resourceName } from "../kube/objects.ts";
export { addQuantities, formatQuantity, parseQuantity, type Quantity } from "../kube/quantity.ts";
export {
  isLabelKey,
  isLabelValue,
  matchesSelector,
  parseSelector,
  type Requirement,
  type Selector,
} from "../kube/selector.ts";
export type { ServerVersion } from "../kube/version.ts";
export {
  type Action,
  type ActionOptions,
  type ApplyOptions,
  apply,
  create,
  type Effect,
  type EffectOptions,
  type EventSpec,
  effect,
  type PruneOptions,
  patch,
  patchStatus,
  prune,
  remove,
} from "./actions.ts";
export {
  type Admission,
  type AdmissionContext,
  type AdmissionHooks,
  type AdmissionReader,
  admissionHooks,
  defineAdmission,
  type MatchCondition,
  type Mutation,
  type Operation,
  type UserInfo,
  type Validation,
} from "./admission.ts";
export { type Condition, conditionsSchema, type StoredCondition, setConditions } from "./conditions.ts";
export { type CrdOptions, type PrinterColumn, type ValidationRule, withRules } from "./crd.ts";
export type { ByOptions } from "./definition.ts";
export { duration } from "./duration.ts";
export {
  defineEvidence,
  type Evidence,
  type Folded,
  type Folding,
  type RecentChanges,
  type Seen,
} from "./evidence.ts";
export {
  type Context,
  type Diagnostic,
  defineHandler,
  type Handler,
  type PreflightContext,
  type Result,
  type SlotHolder,
  TerminalError,
} from "./handler.ts";
export { defineKind, type Kind, type KindNames, type ObjectOf } from "./kind.ts";
export {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  CronJob,
  DaemonSet,
  Deployment,
  Hpa,
  Ingress,
  Job,
  Namespace,
  NetworkPolicy,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  PodDisruptionBudget,
  ReplicaSet,
  ResourceQuota,
  Role,
  RoleBinding,
  Secret,
  Service,
  ServiceAccount,
  StatefulSet,
  type Wire,
} from "./kinds.ts";
export { isMadeFor, madeFor } from "./made-for.ts";
export { applyMergePatch, mergePatchBetween } from "./merge-patch.ts";
export { info, keep, later, type Note, type NoteOptions, wait, warn } from "./notes.ts";
export type { EventPattern, OutsideEvent, OutsideEventRule } from "./outside-events.ts";
export { isPausedObject, PAUSE_ANNOTATION } from "./pause.ts";
export {
  allow,
  allowIfGranted,
  anyResource,
  type IamStatement,
  type Permission,
  type PermissionTarget,
  subresource,
  type Verb,
} from "./permissions.ts";
export type { ClusterReader, Query, SharedQuery } from "./reader.ts";
export { type Reference, referenced } from "./references.ts";
export type {
  ReadReservations,
  Reservation,
  ReservationShapes,
  Reservations,
  Reserved,
  ReserveResult,
} from "./reservations.ts";
export {
  type Change,
  type Index,
  type Indexed,
  mapped,
  ownedBy,
  sameNamespace,
  type Target,
  type Watch,
  type WatchedResource,
  type WatchOptions,
  watch,
} from "./watches.ts";
export { z };
