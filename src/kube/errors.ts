import { ShardloopError } from "../base/errors.ts";
import { type GroupResource, type ResourceType, resourceName } from "./objects.ts";

/** The API server answered with a failure, as an HTTP status or as a watch's ERROR event. */
export class ApiError extends ShardloopError {
  readonly status: number;
  readonly retryAfterMs: number | undefined;

  constructor(status: number, message: string, retryAfterMs?: number) {
    super(`KUBE_${status}`, message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

/** The cluster has no such type, in any version. That says nothing about any object, so it is never a plain 404. */
export class KindNotServedError extends ShardloopError {
  constructor(resource: GroupResource & { readonly crd?: unknown }) {
    const remedy =
      resource.crd === undefined
        ? "Install its CustomResourceDefinition if you need it."
        : 'Apply the CRD that "shardloop manifests" prints, or in a test the one that crdOf gives.';
    super("KUBE_KIND_NOT_SERVED", `The cluster does not serve ${resourceName(resource)}. ${remedy}`);
  }
}

/** The type is there, and so may its objects be, but only in other versions. */
export class VersionNotServedError extends ShardloopError {
  /** The most preferred first. */
  readonly served: readonly [string, ...string[]];

  constructor(type: ResourceType, served: readonly [string, ...string[]]) {
    super(
      "KUBE_VERSION_NOT_SERVED",
      `The cluster serves ${resourceName(type)} as ${served.join(", ")}, but not as ${type.version}. ` +
        `Serve ${type.version} again in its CustomResourceDefinition, or update the handler to a version that is served.`,
    );
    this.served = served;
  }
}

/** For a read of metadata, which is the same in every version. */
export async function inAnyVersion<T>(
  type: ResourceType,
  read: (type: ResourceType) => Promise<T>,
): Promise<T> {
  try {
    return await read(type);
  } catch (error) {
    if (error instanceof VersionNotServedError) return read({ ...type, version: error.served[0] });
    throw error;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}
