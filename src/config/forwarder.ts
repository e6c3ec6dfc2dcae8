import * as z from "zod";
import { DNS_LABEL } from "../base/dns-label.ts";
import { placementShape, refuseContradiction } from "../handlers/index.ts";

/** The one namespace that the manifests create. */
export const OWN_NAMESPACE = "shardloop";

export const dnsLabel = z.string().regex(DNS_LABEL, "Use up to 63 lower-case letters, digits and dashes");

export const imageSchema = z
  .string()
  .regex(/^[\w][\w.:/@-]*$/, "Write it like registry.example.com/shardloop:0.2.0");

/** The `forwarder:` section. */
export const forwarderSchema = z
  .strictObject({
    runIn: z
      .enum(["lambda", "cluster"])
      .default("lambda")
      .describe("Where the forwarder runs: as a scheduled function, or as a Deployment in the cluster."),
    namespace: dnsLabel
      .default(OWN_NAMESPACE)
      .describe("The namespace of the Deployment and its ServiceAccount."),
    image: imageSchema
      .optional()
      .describe("The image that you built from the Dockerfile. The Deployment needs it."),
    oidcProviderArn: z
      .string()
      .regex(
        /^arn:aws[a-z-]*:iam::\d{12}:oidc-provider\/[\w./-]+$/,
        "Write it like arn:aws:iam::111122223333:oidc-provider/oidc.eks.eu-west-1.amazonaws.com/id/ABC123",
      )
      .optional()
      .describe("Give the pods their IAM role through this OIDC provider (IRSA). Default: EKS Pod Identity."),
    memoryMb: z
      .int()
      .min(128)
      .max(10_240)
      .optional()
      .describe(
        "The function's memory, or each pod's request and limit. Default: 256 for the function, 512 for a pod or a fleet.",
      ),
    tolerations: placementShape.tolerations.describe("The pods' tolerations, as in a pod spec."),
    nodeAffinity: placementShape.nodeAffinity.describe("The pods' node affinity, as in a pod spec."),
    nodeSelector: placementShape.nodeSelector.describe("The pods' node selector, as in a pod spec."),
  })
  .superRefine(refuseContradiction)
  .describe("The forwarder of the stack on AWS. `shardloop run` ignores it.");

/** The function always runs, so its memory is most of a small cluster's bill. */
export function forwarderMemoryMb(
  { runIn, memoryMb }: z.output<typeof forwarderSchema>,
  fleet?: { readonly clusters: readonly unknown[] },
): number {
  if (fleet !== undefined) return memoryMb ?? (fleet.clusters.length > 50 ? 1024 : 512);
  return memoryMb ?? (runIn === "lambda" ? 256 : 512);
}
