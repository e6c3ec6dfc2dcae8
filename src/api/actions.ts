import type { KubeObject, Manifest } from "../kube/objects.ts";

/** A Kubernetes Event on the object being reconciled. */
export interface EventSpec {
  /** In UpperCamelCase. */
  readonly reason: string;
  readonly message: string;
  /** Default: Normal. */
  readonly type?: "Normal" | "Warning";
}

export interface ActionOptions {
  /** Recorded once the write has succeeded. */
  readonly event?: EventSpec;
}

interface Explained extends ActionOptions {
  readonly reason: string;
}

/** A write for the engine to make. It succeeds only if `object` is still exactly as it was read. */
export type Action = Explained &
  (
    | { readonly verb: "delete"; readonly object: KubeObject }
    | {
        readonly verb: "patch";
        readonly object: KubeObject;
        readonly patch: object;
        readonly subresource?: "status";
      }
    | { readonly verb: "apply"; readonly manifest: Manifest }
  );

/** Deletes an object, within the deletion budget and after saving its manifest. */
export function remove(object: KubeObject, reason: string, options?: ActionOptions): Action {
  return { verb: "delete", object, reason, ...options };
}

/** A JSON merge patch: null removes a key, and a list is replaced whole. Skipped if it changes nothing. */
export function patch(object: KubeObject, changes: object, reason: string, options?: ActionOptions): Action {
  return { verb: "patch", object, patch: changes, reason, ...options };
}

/** Like `patch`, for the fields under `status`. Needs `allow(subresource(Kind, "status"), "patch")`. */
export function patchStatus(
  object: KubeObject,
  status: object,
  reason: string,
  options?: ActionOptions,
): Action {
  return { verb: "patch", object, patch: { status }, subresource: "status", reason, ...options };
}

/**
 * Server-side applies a child, owned by the object being reconciled and by default in its namespace.
 * An existing object with another owner, or none, is never overwritten. Needs get, create and patch.
 */
export function apply(manifest: Manifest, reason: string, options?: ActionOptions): Action {
  return { verb: "apply", manifest, reason, ...options };
}
