import type { ObjectRef } from "../../events/request.ts";
import { unlessAborted } from "../base/abort.ts";
import { messageOf, UsageError } from "../base/errors.ts";
import type { ActiveHandler, Settings } from "../engine/index.ts";
import { handlerNamed, refTo } from "../engine/index.ts";
import type { Cluster } from "../kube/cluster.ts";
import { type ResourceType, resourceName } from "../kube/objects.ts";
import { refuseIfElsewhere } from "./waves.ts";

const DISCOVERY_PATIENCE_MS = 5000;

/** The short names that work while the API server is down. Any other comes from its discovery. */
const SHORT_NAMES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    cj: "cronjobs",
    cm: "configmaps",
    deploy: "deployments",
    ds: "daemonsets",
    hpa: "horizontalpodautoscalers",
    hr: "helmreleases",
    ing: "ingresses",
    ns: "namespaces",
    pdb: "poddisruptionbudgets",
    po: "pods",
    pv: "persistentvolumes",
    pvc: "persistentvolumeclaims",
    quota: "resourcequotas",
    rs: "replicasets",
    sa: "serviceaccounts",
    so: "scaledobjects",
    sts: "statefulsets",
    svc: "services",
  }),
);

export function unknownName(what: string, name: string, known: readonly string[]): UsageError {
  const remedy =
    known.length === 0 ? "The config has none" : `Choose from: ${[...new Set(known)].join(", ")}`;
  return new UsageError("UNKNOWN_NAME", `There is no ${what} named ${JSON.stringify(name)}. ${remedy}.`);
}

/** What must happen before a handler with admission hooks leaves the config. Undefined for any other. */
export function hookRemoval({ admission }: Pick<Settings, "admission">, name: string): string | undefined {
  const own = admission?.hooks.filter(({ handler }) => handler === name) ?? [];
  if (own.length === 0) return undefined;
  const how =
    own.length === admission?.hooks.length
      ? "delete the webhook configurations that `shardloop manifests` printed"
      : "apply `shardloop manifests` for the config without it, and delete a webhook configuration that is no longer printed";
  return `Before you stop serving ${name}, ${how}. A hook that is left behind under failurePolicy: Fail refuses every request that it matches.`;
}

/** `ifPolicy` is what to do instead, if the name is a policy's. */
export function requireHandler(
  settings: Settings,
  name: string,
  ifPolicy = "To see what it would do, run `shardloop plan`.",
): ActiveHandler {
  const handler = handlerNamed(settings, name);
  if (handler !== undefined) return handler;
  refuseIfElsewhere(settings, name);
  if (settings.admission?.hooks.some((hook) => hook.handler === name)) {
    throw new UsageError(
      "UNKNOWN_NAME",
      `${name} is an admission policy, and reconciles nothing. ${ifPolicy}`,
    );
  }
  throw unknownName(
    "enabled handler",
    name,
    settings.handlers.map(({ definition }) => definition.name),
  );
}

/** The types that the API server also knows by this word. */
async function typesCalled<T extends ResourceType>(
  word: string,
  types: readonly T[],
  cluster: Cluster | Error,
): Promise<T[]> {
  if (cluster instanceof Error) throw cluster;
  const signal = AbortSignal.timeout(DISCOVERY_PATIENCE_MS);
  const distinct = [...new Map(types.map((type) => [resourceName(type), type])).values()];
  const asked = await Promise.allSettled(
    distinct.map((type) => unlessAborted(cluster.discover(type, { signal }), signal)),
  );
  const called = distinct.filter((_, index) => {
    const answer = asked[index];
    return answer?.status === "fulfilled" && answer.value?.aliases?.includes(word);
  });
  // One API group that is down must not hide the short names of the others.
  const failed = asked.find((answer) => answer.status === "rejected");
  if (called.length === 0 && failed !== undefined) throw failed.reason;
  return called;
}

async function findType<T extends ResourceType>(
  text: string,
  types: readonly T[],
  what: string,
  cluster: Cluster | Error,
): Promise<T> {
  const [word = "", ...groupParts] = text.toLowerCase().split(".");
  const group = groupParts.join(".");
  const inGroup = types.filter(
    (type) => groupParts.length === 0 || group === type.group || group === `${type.version}.${type.group}`,
  );
  const unknown = unknownName(
    what,
    text,
    types.map(({ kind }) => kind),
  );
  const named = inGroup.filter(
    (type) =>
      word === type.kind.toLowerCase() || word === type.plural || SHORT_NAMES.get(word) === type.plural,
  );
  const matching =
    named.length > 0
      ? named
      : await typesCalled(word, inGroup, cluster).catch((error: unknown) => {
          const why = `The API server could not be asked for short names: ${messageOf(error)}`;
          throw new UsageError(unknown.code, `${unknown.message} ${why}`);
        });
  const [type] = matching;
  if (type === undefined) throw unknown;
  // The core group has no name to write, so it wins, as in kubectl.
  const core = matching.find((one) => one.group === "");
  if (core !== undefined || matching.every((one) => one.group === type.group)) return core ?? type;
  const choices = [...new Set(matching.map(resourceName))].join(" or ");
  throw new UsageError(
    "KIND_AMBIGUOUS",
    `${JSON.stringify(text)} is in several API groups. Write ${choices}.`,
  );
}

export interface ObjectName {
  /** `KIND/NAME`, or `KIND/NAMESPACE/NAME` as the commands print it. */
  readonly text: string;
  /** From `-n`. */
  readonly namespace: string | undefined;
  readonly defaultNamespace: string;
}

/** `what` says which kinds these are, for the error that lists them. `cluster` is asked only about an unknown word. */
export async function resolveObject<T extends ResourceType>(
  { text, namespace: flagged, defaultNamespace }: ObjectName,
  types: readonly T[],
  what: string,
  cluster: Cluster | Error,
): Promise<{ type: T; object: ObjectRef }> {
  const [, kind, written, name] = /^([^/\s\0]+)\/(?:([^/\s\0]+)\/)?([^/\0]+)$/.exec(text.trim()) ?? [];
  const refuse = (problem: string): never => {
    throw new UsageError("OBJECT_NAME", `${JSON.stringify(text)} ${problem}`);
  };
  if (kind === undefined || name === undefined) {
    return refuse("does not name an object. Write KIND/NAME, such as canary/web.");
  }
  const type = await findType(kind, types, what, cluster);
  if (written !== undefined && !type.namespaced)
    refuse(`has a namespace, and a ${type.kind} has none. Leave it out.`);
  if (written !== undefined && flagged !== undefined && written !== flagged) {
    refuse(`is not in the namespace ${flagged}. Give the namespace once.`);
  }
  const namespace = type.namespaced ? (written ?? flagged ?? defaultNamespace) : undefined;
  return { type, object: refTo(type, { namespace, name }) };
}
