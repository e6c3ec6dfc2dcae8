import * as z from "zod";
import { placementShape, refuseContradiction } from "../handlers/index.ts";
import { dnsLabel, OWN_NAMESPACE } from "./forwarder.ts";

export const objectName = z
  .string()
  .regex(
    /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/,
    "Give only a name, in lower-case letters, digits, dots and dashes",
  );

const storeSecret = z.strictObject({
  name: objectName.describe("A Secret in the pods' namespace."),
  key: z
    .string()
    .regex(
      /^[\w.-]{1,253}$/,
      "Give the key that holds the URL, in letters, digits, dots, dashes and underscores",
    )
    .default("url")
    .describe("The key that holds the URL."),
});

const volume = z.strictObject({
  sizeGb: z.int().min(1).default(1).describe("The size to ask for, in GiB."),
  storageClassName: objectName.optional().describe("Default: the cluster's default class."),
  accessMode: z
    .enum(["ReadWriteOncePod", "ReadWriteOnce"])
    .default("ReadWriteOncePod")
    .describe("Use ReadWriteOnce only if the storage class does not offer the default."),
  fsGroup: z
    .union(
      [z.int().min(1).max(2_147_483_647), z.literal("auto")],
      "Give a group's number, or auto on OpenShift",
    )
    .default(1000)
    .describe("The group that may write the volume. On OpenShift use auto, which leaves it to the cluster."),
});

/** The `run:` section. */
export const runSchema = z
  .strictObject({
    namespace: dnsLabel.default(OWN_NAMESPACE).describe("The namespace of the Deployment."),
    storeSecret: storeSecret.optional().describe("Where the pods find the URL of a PostgreSQL store."),
    replicas: z.int().min(1).max(100).optional().describe("Default: 2 with a store. Without one there is 1."),
    volume: volume.prefault({}).describe("Holds the state directory, if there is no store."),
    memoryMb: z.int().min(128).default(512).describe("Each pod's memory request and limit."),
    tolerations: placementShape.tolerations.describe("The pods' tolerations, as in a pod spec."),
    nodeAffinity: placementShape.nodeAffinity.describe("The pods' node affinity, as in a pod spec."),
    nodeSelector: placementShape.nodeSelector.describe("The pods' node selector, as in a pod spec."),
  })
  .superRefine(refuseContradiction)
  .describe("The Deployment that `shardloop manifests --run` prints. Nothing else reads it.");
