import type { GroupResource } from "../kube/objects.ts";
import type { ByOptions } from "./definition.ts";
import type { Handler } from "./handler.ts";
import { defineKind, type Kind } from "./kind.ts";
import { Namespace } from "./kinds.ts";
import { allow, type Permission } from "./permissions.ts";

export const CoreEvent = defineKind({ group: "", version: "v1", kind: "Event", plural: "events" });

/** What the engine needs whichever handlers run: it tells clusters apart by this namespace's uid. */
export const enginePermissions: readonly Permission[] = [
  { ...allow(Namespace, "get"), names: ["kube-system"] },
];

export function byOptions<T>(declared: ByOptions<unknown, T> | undefined, options: unknown): readonly T[] {
  return typeof declared === "function" ? declared(options) : (declared ?? []);
}

export function ownKinds(handler: Pick<Handler, "for">): readonly Kind[] {
  return [handler.for].flat();
}

/** The declared permissions, and those that follow from the rest of the definition. */
export function permissionsOf(handler: Handler, options: unknown): Permission[] {
  const own = ownKinds(handler);
  const watched = byOptions(handler.watches, options).flatMap(({ kind }) => kind ?? []);
  // Events about cluster-scoped objects live in the default namespace.
  const eventScope = own.some((kind) => kind.namespaced) ? {} : { namespaces: ["default"] };
  return [
    ...own.map((kind) => allow(kind, "get", "list", "watch")),
    ...(handler.finalizer ? own.map((kind) => allow(kind, "patch")) : []),
    ...watched.map((kind) => allow(kind, "list", "watch")),
    { ...allow(CoreEvent, "create"), ...eventScope },
    ...byOptions(handler.permissions, options),
  ];
}

/**
 * The namespaces to which `namespaces.include` confines a handler's use of a resource, or undefined
 * for the whole cluster. A handler of a cluster-scoped kind reads everywhere, or its sums would be short.
 */
export function confinedTo(
  handler: Pick<Handler, "for">,
  resource: GroupResource & { readonly namespaced?: boolean },
  include: readonly string[] | undefined,
): readonly string[] | undefined {
  const confined = resource.namespaced !== false && ownKinds(handler).every((kind) => kind.namespaced);
  return confined ? include : undefined;
}
