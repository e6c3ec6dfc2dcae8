export type Labels = Readonly<Record<string, string>>;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface ManagedFieldsEntry {
  manager?: string;
  operation?: string;
  subresource?: string;
  time?: string;
  fieldsV1?: Record<string, unknown>;
}

/** The metadata of a stored object. */
export interface ObjectMeta {
  name: string;
  generateName?: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFieldsEntry[];
}

/** A stored object, as the raw JSON that the API server sent. */
export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

/** An object that is yet to be stored. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: Partial<ObjectMeta>;
  [field: string]: unknown;
}

export interface ObjectKey {
  name: string;
  namespace?: string;
}

/** A resource whatever its version. The core group is "". */
export interface GroupResource {
  readonly group: string;
  readonly plural: string;
}

export interface ResourceType extends GroupResource {
  readonly version: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

export function apiVersionOf({ group, version }: ResourceType): string {
  return group === "" ? version : `${group}/${version}`;
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf("/"), 0));
}

/** Takes an object, a type or a reference. */
export function isSecret(what: { kind: string } & ({ apiVersion: string } | { group: string })): boolean {
  return what.kind === "Secret" && ("apiVersion" in what ? what.apiVersion === "v1" : what.group === "");
}

/** The name that kubectl and RBAC messages use, such as `pods` or `canaries.flagger.app`. */
export function resourceName({ group, plural }: GroupResource): string {
  return group === "" ? plural : `${plural}.${group}`;
}

/** Epoch milliseconds as the API server writes a time: in whole seconds. */
export function timestampOf(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+/, "");
}
