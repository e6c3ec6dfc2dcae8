import * as z from "zod";
import type { Operation, UserInfo } from "../../api/admission.ts";
import { isRecord, parseJson, stringifyJson } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { PatchOperation } from "./json-patch.ts";

/** The API server takes objects of 3 MiB, an update carries two, and JSON may spell them longer. */
export const MAX_REVIEW_BYTES = 8 * 2 ** 20;

const ENVELOPE = { apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview" } as const;

/** What the API server asks about. */
export interface ReviewRequest {
  /** Names this one call. */
  readonly uid: string;
  readonly resource: { readonly group: string; readonly version: string; readonly plural: string };
  readonly subresource?: string;
  readonly namespace?: string;
  readonly operation: Operation;
  readonly user: UserInfo;
  readonly dryRun: boolean;
  /** On DELETE, the stored object. */
  readonly object: KubeObject;
  readonly oldObject?: KubeObject;
}

export interface ReviewResponse {
  readonly refusal?: { readonly code: 403 | 500; readonly message: string };
  readonly patch?: readonly PatchOperation[];
  readonly warnings?: readonly string[];
}

const text = z.string().max(1024);
const metadata = z.object({
  name: z.string().optional(),
  generateName: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
});
const subject = z.object({ metadata: metadata.optional() });
const objectSchema = z.custom<Record<string, unknown>>((value) => subject.safeParse(value).success).nullish();

const reviewSchema = z.object({
  apiVersion: z.literal(ENVELOPE.apiVersion),
  kind: z.literal(ENVELOPE.kind),
  request: z.object({
    uid: text.min(1),
    resource: z.object({ group: text.default(""), version: text, resource: text }),
    subResource: text.optional(),
    name: z.string().optional(),
    namespace: text.optional(),
    operation: z.enum(["CREATE", "UPDATE", "DELETE", "CONNECT"]),
    userInfo: z.object({
      username: z.string().default(""),
      uid: z.string().optional(),
      groups: z.array(z.string()).default([]),
      extra: z.record(z.string(), z.array(z.string())).optional(),
    }),
    dryRun: z.boolean().default(false),
    object: objectSchema,
    oldObject: objectSchema,
  }),
});

function parsed(body: string): unknown {
  try {
    return parseJson(body);
  } catch {
    return undefined;
  }
}

/** Undefined for anything but an AdmissionReview. */
export function parseReview(body: string): ReviewRequest | undefined {
  const request = reviewSchema.safeParse(parsed(body)).data?.request;
  const object = request?.operation === "DELETE" ? request.oldObject : request?.object;
  if (!request || !object) return undefined;
  const { uid, resource, operation, dryRun, oldObject, name } = request;
  const namespace = request.namespace || undefined;
  // The options of a CONNECT have no metadata.
  for (const one of [object, oldObject])
    if (one && !isRecord(one.metadata)) one.metadata = { name, namespace };
  return {
    uid,
    resource: { group: resource.group, version: resource.version, plural: resource.resource },
    subresource: request.subResource || undefined,
    namespace,
    operation,
    user: request.userInfo,
    dryRun,
    object: object as unknown as KubeObject,
    oldObject: (oldObject ?? undefined) as KubeObject | undefined,
  };
}

export function encodeReview(uid: string, { refusal, patch = [], warnings = [] }: ReviewResponse): string {
  const status = refusal && { ...refusal, reason: refusal.code === 403 ? "Forbidden" : "InternalError" };
  const isPatched = refusal === undefined && patch.length > 0;
  return JSON.stringify({
    ...ENVELOPE,
    response: {
      uid,
      allowed: refusal === undefined,
      status,
      ...(isPatched && {
        patchType: "JSONPatch",
        patch: Buffer.from(stringifyJson(patch)).toString("base64"),
      }),
      ...(warnings.length > 0 && { warnings }),
    },
  });
}
