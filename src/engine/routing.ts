import type { ObjectRef } from "../../events/request.ts";
import { confinedTo, ownKinds } from "../api/declarations.ts";
import type { Handler } from "../api/handler.ts";
import type { Kind } from "../api/kind.ts";
import { type GroupResource, groupOf, type KubeObject, type ObjectKey } from "../kube/objects.ts";
import type { ActiveHandler, Mode, NamespaceScope, Settings } from "./settings.ts";

export function refTo(
  { group, kind }: { group: string; kind: string },
  { namespace, name }: ObjectKey,
): ObjectRef {
  return namespace === undefined ? { group, kind, name } : { group, kind, namespace, name };
}

export function refOf({ apiVersion, kind, metadata }: KubeObject): ObjectRef {
  return refTo({ group: groupOf(apiVersion), kind }, metadata);
}

export function handlerNamed({ handlers }: Settings, name: string): ActiveHandler | undefined {
  return handlers.find(({ definition }) => definition.name === name);
}

/** The mode of every handler and policy, by name. */
export function modesOf({
  handlers,
  admission,
}: Pick<Settings, "handlers" | "admission">): Record<string, Mode> {
  return Object.fromEntries([
    ...handlers.map(({ definition, mode }) => [definition.name, mode]),
    ...(admission?.hooks ?? []).map(({ handler, mode }) => [handler, mode]),
  ]);
}

export function ownKindOf({ definition }: ActiveHandler, { group, kind }: ObjectRef): Kind | undefined {
  return ownKinds(definition).find((own) => own.group === group && own.kind === kind);
}

/** Where to send a request whose shard is unknown or has been removed. Any worker passes it on. */
export function reachableShard({ shards }: Settings, name: string | null | undefined): string {
  return (shards.find((shard) => shard.name === name) ?? shards[0])?.name ?? "default";
}

/** Whether `namespaces` lets the object be touched. A Namespace counts as being inside itself. */
export function isInNamespaces({ include, exclude }: NamespaceScope, object: ObjectRef): boolean {
  const namespace = scopingNamespace(object);
  return namespace === undefined || ((include?.includes(namespace) ?? true) && !exclude?.includes(namespace));
}

/** A Namespace counts as in itself. */
export function scopingNamespace({ group, kind, name, namespace }: ObjectRef): string | undefined {
  return group === "" && kind === "Namespace" ? name : namespace;
}

/** The namespaces in which to list or watch a resource. Undefined stands for the whole cluster. */
export function namespacesToRead(
  { namespaces }: Settings,
  { definition }: { readonly definition: Pick<Handler, "for"> },
  resource: GroupResource,
): readonly (string | undefined)[] {
  return confinedTo(definition, resource, namespaces.include) ?? [undefined];
}

/** One list or watch of a handler's own objects. */
export interface OwnSource {
  readonly handler: ActiveHandler;
  readonly kind: Kind;
  readonly namespace: string | undefined;
}

export function ownSources(settings: Settings, handler: ActiveHandler): OwnSource[] {
  return ownKinds(handler.definition).flatMap((kind) =>
    namespacesToRead(settings, handler, kind).map((namespace) => ({ handler, kind, namespace })),
  );
}

/** What the `objectId` of each of the source's objects begins with. */
export function idPrefixOf({ kind, namespace }: OwnSource): string {
  return `${kind.group}/${kind.kind}/${namespace === undefined ? "" : `${namespace}/`}`;
}
