import { confinedTo, enginePermissions, permissionsOf } from "../api/declarations.ts";
import type { Permission, Verb } from "../api/permissions.ts";
import type { ActiveHandler, ActiveHook, Settings } from "../engine/index.ts";

/** One verb on one resource. An absent namespace or name means all of them. */
export interface Grant {
  readonly namespace: string | undefined;
  readonly group: string;
  /** Such as `pods` or `pods/status`. */
  readonly resource: string;
  readonly name: string | undefined;
  readonly verb: Verb;
  readonly optional?: boolean;
}

export const READS: readonly Verb[] = ["get", "list", "watch"];

/** An empty list of names or namespaces grants nothing, where in a rule it would grant everything. */
function toGrants(
  { target, verbs, names, optional }: Permission,
  namespaces: readonly string[] | undefined,
): Grant[] {
  const resource = target.subresource ? `${target.plural}/${target.subresource}` : target.plural;
  return (namespaces ?? [undefined]).flatMap((namespace) =>
    (names ?? [undefined]).flatMap((name) =>
      verbs.map((verb) => ({
        namespace,
        group: target.group,
        resource,
        name,
        verb,
        ...(optional && { optional }),
      })),
    ),
  );
}

export function engineGrants(): Grant[] {
  return enginePermissions.flatMap((permission) => toGrants(permission, permission.namespaces));
}

function declaredGrants(
  { definition, permissions }: Pick<ActiveHook, "definition" | "permissions">,
  { namespaces }: Pick<Settings, "namespaces">,
): Grant[] {
  return permissions
    .filter(({ generated }) => generated)
    .flatMap((permission) => {
      const { target } = permission;
      const confined = confinedTo(definition, target, namespaces.include);
      if (permission.namespaces === undefined || !target.namespaced) return toGrants(permission, confined);
      // A handler may read in a namespace that it names, such as for its settings, but never write there.
      return toGrants(permission, permission.namespaces).filter(
        ({ verb, namespace = "" }) => READS.includes(verb) || (confined?.includes(namespace) ?? true),
      );
    });
}

/** What a handler needs in its mode: what `manifests` grants, and so what `doctor` checks. */
export function handlerGrants(
  { definition, options, mode }: ActiveHandler,
  settings: Pick<Settings, "namespaces">,
): Grant[] {
  return declaredGrants({ definition, permissions: permissionsOf(definition, options) }, settings).filter(
    ({ verb }) => mode === "apply" || READS.includes(verb),
  );
}

/** The same for an admission hook, whose client only reads. */
export function hookGrants(hook: ActiveHook, settings: Pick<Settings, "namespaces">): Grant[] {
  return declaredGrants(hook, settings).filter(({ verb }) => READS.includes(verb));
}
