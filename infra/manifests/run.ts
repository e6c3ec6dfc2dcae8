import { UsageError } from "../../src/base/errors.ts";
import { imageSchema } from "../../src/config/forwarder.ts";
import type { Manifest } from "../../src/kube/objects.ts";
import type { Installation } from "../installation.ts";
import { servingFor } from "./admission.ts";
import { podKubeconfigs } from "./kubeconfigs.ts";
import {
  CONFIG_FLAG,
  instanceLabels,
  METRICS_FLAG,
  METRICS_PORT,
  ONE_AT_A_TIME,
  type Workload,
  workloadManifests,
} from "./pod.ts";
import type { Account } from "./rbac.ts";

export { RUN_STAGE } from "../../src/runtime/webhook-address.ts";

const VOLUME_DIRECTORY = "/var/lib/shardloop";
const SECRET_DIRECTORY = "/var/run/secrets/shardloop/store";
/** After the last reconcile, for saving cursors and giving up the lease. */
const SHUTDOWN_SECONDS = 15;

export interface RunOptions {
  readonly image: string;
  /** A store is wanted, even if the config names no Secret for it. */
  readonly hasStore?: boolean;
}

/** All that depends on where the state is kept. */
interface State extends Pick<Workload, "replicas" | "strategy" | "mounts" | "volumes" | "fsGroup"> {
  readonly args: readonly string[];
  readonly env: readonly object[];
  readonly manifests: readonly Manifest[];
}

export function runAccount({ config, names }: Installation): Account {
  return { namespace: config.run.namespace, name: names.stack };
}

function inStore({ config }: Installation, { name, key }: { name: string; key: string }): State {
  return {
    replicas: config.run.replicas ?? 2,
    strategy: ONE_AT_A_TIME,
    args: [],
    env: [{ name: "SHARDLOOP_STORE", valueFrom: { secretKeyRef: { name, key } } }],
    // For the certificates that the URL may name.
    mounts: [{ name: "store", mountPath: SECRET_DIRECTORY, readOnly: true }],
    volumes: [{ name: "store", secret: { secretName: name } }],
    manifests: [],
  };
}

function onVolume(installation: Installation): State {
  const { replicas = 1, volume } = installation.config.run;
  if (replicas > 1) {
    throw new UsageError(
      "REPLICAS_NEED_STORE",
      `${installation.path}: run.replicas is ${replicas}, and replicas must share a store. Set run.storeSecret, or remove run.replicas.`,
    );
  }
  const { sizeGb, storageClassName, accessMode, fsGroup } = volume;
  const metadata = runAccount(installation);
  const spec = {
    // Recreate keeps two pods apart only in an update. This also does when one is evicted or deleted.
    accessModes: [accessMode],
    resources: { requests: { storage: `${sizeGb}Gi` } },
    ...(storageClassName !== undefined && { storageClassName }),
  };
  return {
    replicas,
    strategy: { type: "Recreate" },
    // The volume's own root belongs to root.
    args: [`--state-dir=${VOLUME_DIRECTORY}/state`],
    env: [],
    fsGroup: fsGroup === "auto" ? undefined : fsGroup,
    mounts: [{ name: "state", mountPath: VOLUME_DIRECTORY }],
    volumes: [{ name: "state", persistentVolumeClaim: { claimName: metadata.name } }],
    manifests: [{ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata, spec }],
  };
}

function stateOf(
  installation: Installation,
  { hasStore }: RunOptions,
  warn?: (message: string) => void,
): State {
  const { storeSecret, namespace } = installation.config.run;
  if (storeSecret !== undefined) return inStore(installation, storeSecret);
  if (!hasStore) return onVolume(installation);
  const name = `${installation.names.stack}-store`;
  warn?.(
    "The store's URL is in no manifest. Name a Secret that holds it in run.storeSecret, or make this one: " +
      `kubectl ${installation.settings.fleet ? "--context CONTEXT_OF_HOST " : ""}-n ${namespace} create secret generic ${name} --from-literal=url="$SHARDLOOP_STORE"`,
  );
  return inStore(installation, { name, key: "url" });
}

/** `shardloop run` as a Deployment, without its RBAC. The image is built from `projectDirectory`. */
export function runManifests(
  installation: Installation,
  options: RunOptions,
  projectDirectory: string,
  warn?: (message: string) => void,
): Manifest[] {
  const { config, settings } = installation;
  const { data: image, error } = imageSchema.safeParse(options.image);
  if (image === undefined)
    throw new UsageError(
      "IMAGE_INVALID",
      `--image is not the name of an image. ${error.issues[0]?.message}.`,
    );
  const { args, env, manifests, ...state } = stateOf(installation, options, warn);
  const metadata = runAccount(installation);
  const matchLabels = { ...instanceLabels(installation), "app.kubernetes.io/component": "run" };
  const serving = servingFor(installation, matchLabels);
  if (state.replicas === 1 && settings.admission?.failurePolicy === "Fail") {
    warn?.(
      "With one replica and admission.failurePolicy: Fail, matching requests are refused whenever its pod is down. " +
        "Run two, with run.storeSecret.",
    );
  }
  const kubeconfigs = podKubeconfigs(installation, warn);
  const workload: Workload = {
    ...state,
    metadata,
    matchLabels,
    container: {
      name: "shardloop",
      image,
      args: ["run", CONFIG_FLAG, METRICS_FLAG, ...args, ...(serving?.args ?? [])],
      // A handler that calls AWS without a role of its own must fail, not borrow the node's.
      env: [{ name: "AWS_EC2_METADATA_DISABLED", value: "true" }, ...env],
    },
    ports: serving?.ports,
    memoryMb: config.run.memoryMb,
    // Users' handlers are compiled into it.
    mounts: [
      ...state.mounts,
      ...kubeconfigs.mounts,
      ...(serving?.mounts ?? []),
      { name: "tmp", mountPath: "/tmp" },
    ],
    volumes: [
      ...state.volumes,
      ...kubeconfigs.volumes,
      ...(serving?.volumes ?? []),
      { name: "tmp", emptyDir: { sizeLimit: "256Mi" } },
    ],
    placement: config.run,
    terminationGracePeriodSeconds:
      Math.ceil(settings.reconcileTimeoutMs / 1000) + SHUTDOWN_SECONDS + (serving?.shutdownSeconds ?? 0),
  };
  const metrics = {
    apiVersion: "v1",
    kind: "Service",
    metadata: { ...metadata, name: `${metadata.name}-metrics` },
    spec: {
      // Each replica has its own figures, and they matter most while it is not ready.
      clusterIP: "None",
      publishNotReadyAddresses: true,
      selector: matchLabels,
      ports: [{ name: "metrics", port: METRICS_PORT, targetPort: "metrics" }],
    },
  };
  return [
    ...manifests,
    ...workloadManifests(kubeconfigs.installation, workload, projectDirectory),
    metrics,
    ...(serving?.manifests ?? []),
  ];
}
