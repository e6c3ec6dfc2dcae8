import { UsageError } from "../../src/base/errors.ts";
import { forwarderMemoryMb } from "../../src/config/forwarder.ts";
import type { Manifest } from "../../src/kube/objects.ts";
import { forwarderAccount, forwarderRoleName, type Installation } from "../installation.ts";
import {
  CONFIG_FLAG,
  instanceLabels,
  METRICS_FLAG,
  ONE_AT_A_TIME,
  type Workload,
  workloadManifests,
} from "./pod.ts";

const TOKEN_DIRECTORY = "/var/run/secrets/shardloop";

/** Spelled out, so that it needs no webhook and works outside EKS too. Pod Identity needs nothing here. */
function webIdentity(installation: Installation): Record<"env" | "mounts" | "volumes", object[]> {
  const provider = installation.config.forwarder.oidcProviderArn;
  if (provider === undefined) return { env: [], mounts: [], volumes: [] };
  const roleArn = provider.replace(/oidc-provider\/.*/, `role/${forwarderRoleName(installation)}`);
  const serviceAccountToken = { audience: "sts.amazonaws.com", expirationSeconds: 3600, path: "token" };
  return {
    env: [
      { name: "AWS_ROLE_ARN", value: roleArn },
      { name: "AWS_WEB_IDENTITY_TOKEN_FILE", value: `${TOKEN_DIRECTORY}/token` },
    ],
    mounts: [{ name: "aws-token", mountPath: TOKEN_DIRECTORY, readOnly: true }],
    volumes: [{ name: "aws-token", projected: { sources: [{ serviceAccountToken }] } }],
  };
}

/** The forwarder as two pods, one of which holds the lease. The image is built from `projectDirectory`. */
export function forwarderManifests(installation: Installation, projectDirectory: string): Manifest[] {
  const { config, stage, region } = installation;
  const { image } = config.forwarder;
  if (image === undefined) {
    throw new UsageError(
      "IMAGE_MISSING",
      `${installation.path}: forwarder.runIn is cluster, and there is no image. ` +
        "Build and push one from the Dockerfile, and name it in forwarder.image.",
    );
  }
  const { env, mounts, volumes } = webIdentity(installation);
  const workload: Workload = {
    metadata: forwarderAccount(installation),
    matchLabels: { ...instanceLabels(installation), "app.kubernetes.io/component": "forwarder" },
    replicas: 2,
    strategy: ONE_AT_A_TIME,
    container: {
      name: "forwarder",
      image,
      args: ["forward", CONFIG_FLAG, `--stage=${stage}`, `--region=${region}`, METRICS_FLAG],
      env: [
        { name: "AWS_REGION", value: region },
        // Without its own role the pod must fail, not borrow the node's.
        { name: "AWS_EC2_METADATA_DISABLED", value: "true" },
        ...env,
      ],
    },
    memoryMb: forwarderMemoryMb(config.forwarder, installation.settings.fleet),
    mounts,
    volumes,
    placement: config.forwarder,
  };
  return workloadManifests(installation, workload, projectDirectory);
}
