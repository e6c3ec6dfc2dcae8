export * as z from "zod";
export type { ProxyReply, ServedResource } from "../kube/cluster.ts";
export { ApiError, hasStatus, KindNotServedError, messageOf, ShardloopError } from "../kube/errors.ts";
export type {
  GroupResource,
  Json,
  KubeObject,
  Labels,
  ManagedFieldsEntry,
  Manifest,
  ObjectKey,
  ObjectMeta,
  OwnerReference,
  ResourceType,
} from "../kube/objects.ts";
export { groupOf, isRecord, resourceName } from "../kube/objects.ts";
export { addQuantities, formatQuantity, parseQuantity, type Quantity } from "../kube/quantity.ts";
export {
  isLabelKey,
  isLabelValue,
  matchesSelector,
  parseSelector,
  type Requirement,
  type Selector,
} from "../kube/selector.ts";
export * from "./actions.ts";
export * from "./conditions.ts";
export * from "./duration.ts";
export * from "./handler.ts";
export * from "./kind.ts";
export * from "./kinds.ts";
export * from "./merge-patch.ts";
export * from "./notes.ts";
export * from "./permissions.ts";
export * from "./reader.ts";
export * from "./watches.ts";
