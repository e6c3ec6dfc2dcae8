import { TerminalError } from "../../api/handler.ts";
import type { Kind } from "../../api/kind.ts";
import { apiVersionOf, type KubeObject, type Manifest } from "../../kube/objects.ts";
import { isPathSegment } from "../../kube/paths.ts";
import type { ClusterCalls } from "../calls.ts";
import { isInNamespaces, refTo } from "../routing.ts";
import type { ActiveHandler, Settings } from "../settings.ts";
import { Access } from "./access.ts";

/** It stores nothing, so no mode or pause stops it. The permission and `namespaces` bound it as they do a create. */
export async function dryRunCreate<T extends KubeObject>(
  {
    calls,
    settings,
    handler,
  }: { calls: Pick<ClusterCalls, "create">; settings: Settings; handler: ActiveHandler },
  kind: Kind<T>,
  manifest: Manifest,
): Promise<T> {
  const refuse = (problem: string): never => {
    throw new TerminalError(`cluster.dryRunCreate(${kind.kind}, manifest) ${problem}.`);
  };
  if (manifest?.kind !== kind.kind || manifest.apiVersion !== apiVersionOf(kind) || !manifest.metadata)
    refuse(`needs a manifest with apiVersion ${apiVersionOf(kind)}, kind ${kind.kind} and metadata`);
  const { name = "", namespace } = manifest.metadata;
  if (kind.namespaced ? !isPathSegment(namespace) : namespace !== undefined)
    refuse(kind.namespaced ? "needs a valid metadata.namespace" : "takes no metadata.namespace");
  Access.of(handler).require("create", kind, { namespace });
  if (!isInNamespaces(settings.namespaces, refTo(kind, { name, namespace })))
    refuse(
      `was called for ${namespace ?? name}, which is outside the config's namespaces. Ask mayWriteIn first`,
    );
  return kind.check(await calls.create(kind, manifest, { dryRun: true }));
}
