// What the forwarder's Deployment and that of `run` have in common.
import { createHash } from "node:crypto";
import { isAbsolute, relative, sep } from "node:path";
import { UsageError } from "../../src/base/errors.ts";
import { isRecord } from "../../src/base/json.ts";
import { mergePlacements, type Scheduling } from "../../src/handlers/index.ts";
import type { Labels, Manifest } from "../../src/kube/objects.ts";
import type { Installation } from "../installation.ts";
import type { Account } from "./rbac.ts";

/** Where the Dockerfile puts the project. */
const IMAGE_PROJECT = "/app";
const CONFIG_DIRECTORY = "/etc/shardloop";
const CONFIG_FILE = "shardloop.yaml";

export const METRICS_PORT = 8080;
export const CONFIG_FLAG = `--config=${CONFIG_DIRECTORY}/${CONFIG_FILE}`;
export const METRICS_FLAG = `--metrics-addr=:${METRICS_PORT}`;

export const ONE_AT_A_TIME = { type: "RollingUpdate", rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } };

/** A Deployment of one container. Its ServiceAccount and ConfigMap have its name. */
export interface Workload {
  readonly metadata: Account;
  readonly matchLabels: Labels;
  readonly replicas: number;
  readonly strategy: object;
  readonly container: { name: string; image: string; args: readonly string[]; env: readonly object[] };
  /** Besides that of the metrics. */
  readonly ports?: readonly object[];
  readonly memoryMb: number;
  readonly mounts: readonly object[];
  readonly volumes: readonly object[];
  readonly placement: Pick<
    Installation["config"]["forwarder"],
    "tolerations" | "nodeAffinity" | "nodeSelector"
  >;
  readonly fsGroup?: number;
  readonly terminationGracePeriodSeconds?: number;
}

export function instanceLabels({ names }: Installation): Labels {
  return { "app.kubernetes.io/name": "shardloop", "app.kubernetes.io/instance": names.stack };
}

function pathInImage(module: string, projectDirectory: string): string {
  const inside = relative(projectDirectory, module);
  if (inside.split(sep)[0] === ".." || isAbsolute(inside)) {
    throw new UsageError(
      "HANDLER_OUTSIDE_PROJECT",
      `The handler ${module} is outside ${projectDirectory}, so it would not be in the image. ` +
        "Run this command in the directory that the image is built from.",
    );
  }
  return [IMAGE_PROJECT, ...inside.split(sep)].join("/");
}

/** The config as the pods read it: a handler's path leads into the image, wherever the file was. */
function podConfig({ raw, handlers }: Installation, projectDirectory: string): string {
  const sections = isRecord(raw.handlers) ? raw.handlers : {};
  const moved = handlers.map(({ key, module, builtIn }) => [
    builtIn ? key : pathInImage(module, projectDirectory),
    sections[key],
  ]);
  // A pod has no kubeconfig to find a context in, and reaches its cluster with its service account.
  const cluster = isRecord(raw.cluster) ? { ...raw.cluster, context: undefined } : raw.cluster;
  return `${JSON.stringify({ ...raw, cluster, handlers: Object.fromEntries(moved) }, null, 2)}\n`;
}

function container({ container, memoryMb, mounts, ports = [] }: Workload): object {
  const memory = `${memoryMb}Mi`;
  const probe = (path: string, failureThreshold: number): object => ({
    httpGet: { path, port: "metrics" },
    periodSeconds: 10,
    timeoutSeconds: 5,
    failureThreshold,
  });
  return {
    ...container,
    ports: [{ name: "metrics", containerPort: METRICS_PORT }, ...ports],
    readinessProbe: probe("/readyz", 3),
    livenessProbe: probe("/livez", 12),
    resources: { requests: { cpu: "100m", memory }, limits: { memory } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"] },
    },
    volumeMounts: [{ name: "config", mountPath: CONFIG_DIRECTORY, readOnly: true }, ...mounts],
  };
}

function podSpec(workload: Workload): Scheduling {
  const { metadata, matchLabels, fsGroup, terminationGracePeriodSeconds } = workload;
  // Preferred, since on a pool of one or two nodes a required one would block the second pod or a rollout.
  const apart = (weight: number, topologyKey: string): object => ({
    weight,
    podAffinityTerm: { topologyKey, labelSelector: { matchLabels } },
  });
  const affinity: Scheduling["affinity"] & { podAntiAffinity: object } = {
    podAntiAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: [
        apart(100, "kubernetes.io/hostname"),
        apart(50, "topology.kubernetes.io/zone"),
      ],
    },
  };
  const spec = {
    serviceAccountName: metadata.name,
    enableServiceLinks: false,
    ...(terminationGracePeriodSeconds !== undefined && { terminationGracePeriodSeconds }),
    // No user or group: OpenShift refuses any outside the namespace's range. Elsewhere the image's apply.
    securityContext: {
      runAsNonRoot: true,
      seccompProfile: { type: "RuntimeDefault" },
      ...(fsGroup !== undefined && { fsGroup, fsGroupChangePolicy: "OnRootMismatch" }),
    },
    nodeSelector: { "kubernetes.io/os": "linux" },
    affinity,
    containers: [container(workload)],
    volumes: [{ name: "config", configMap: { name: metadata.name } }, ...workload.volumes],
  };
  const { tolerations, nodeAffinity, nodeSelector } = workload.placement;
  return mergePlacements(spec, [{ tolerations, nodeAffinity, nodeSelector }]).spec;
}

/** The image is built from `projectDirectory`. */
export function workloadManifests(
  installation: Installation,
  workload: Workload,
  projectDirectory: string,
): Manifest[] {
  const { metadata, matchLabels, replicas, strategy } = workload;
  const config = podConfig(installation, projectDirectory);
  // A pod reads its config once, so a change must replace it.
  const annotations = { "shardloop.dev/config-sha256": createHash("sha256").update(config).digest("hex") };
  const template = { metadata: { labels: matchLabels, annotations }, spec: podSpec(workload) };
  const budget = {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata,
    spec: { maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow", selector: { matchLabels } },
  };
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    { apiVersion: "v1", kind: "ConfigMap", metadata, data: { [CONFIG_FILE]: config } },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas, strategy, selector: { matchLabels }, template },
    },
    ...(replicas > 1 ? [budget] : []),
  ];
}
