import { defineKind, Hpa, type Kind, type KubeObject, type ObjectOf, z } from "../../api/index.ts";

export const Canary = defineKind({
  group: "flagger.app",
  version: "v1beta1",
  kind: "Canary",
  plural: "canaries",
  schema: z.object({
    spec: z.object({
      targetRef: z.object({ name: z.string() }).optional(),
      autoscalerRef: z.object({ kind: z.string().optional(), name: z.string() }).nullish(),
      suspend: z.boolean().optional(),
    }),
    status: z.object({ phase: z.string().optional() }).optional(),
  }),
});
export type Canary = ObjectOf<typeof Canary>;

/** Unchecked, so that one odd ScaledObject in a namespace cannot stop the others being read. */
export interface ScaledObject extends KubeObject {
  spec?: {
    scaleTargetRef?: { kind?: string; name?: string };
    advanced?: { restoreToOriginalReplicaCount?: boolean; horizontalPodAutoscalerConfig?: { name?: string } };
  };
  status?: { originalReplicaCount?: number };
}
export const ScaledObject = defineKind<ScaledObject>({
  group: "keda.sh",
  version: "v1alpha1",
  kind: "ScaledObject",
  plural: "scaledobjects",
});

export type Autoscaler = Hpa | ScaledObject;
export const AUTOSCALER_KINDS: readonly Kind<Autoscaler>[] = [Hpa, ScaledObject];

export function isScaledObject(autoscaler: Autoscaler): autoscaler is ScaledObject {
  return autoscaler.kind === ScaledObject.kind;
}

/** Flagger names each copy that it makes after the source. */
export const PRIMARY_SUFFIX = "-primary";
