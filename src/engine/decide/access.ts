import { permissionsOf } from "../../api/declarations.ts";
import type { TerminalError } from "../../api/handler.ts";
import type { Permission, PermissionTarget, Verb } from "../../api/permissions.ts";
import { groupOf, type KubeObject, type ResourceType, resourceName } from "../../kube/objects.ts";
import type { ActiveHook } from "../admission/hook.ts";
import { HandlerMistakeError } from "../errors.ts";
import type { ActiveHandler } from "../settings.ts";

interface Use {
  readonly namespace?: string;
  readonly name?: string;
}

type Target = PermissionTarget & { readonly kind?: string };

function covers(
  { target, verbs, namespaces, names }: Permission,
  verb: Verb,
  wanted: Target,
  use: Use,
): boolean {
  const sameResource =
    target.plural === "*" || (target.group === wanted.group && target.plural === wanted.plural);
  return (
    sameResource &&
    target.subresource === wanted.subresource &&
    verbs.includes(verb) &&
    (namespaces === undefined || namespaces.includes(use.namespace ?? "")) &&
    (names === undefined || names.includes(use.name ?? ""))
  );
}

function isResourceType(target: PermissionTarget): target is PermissionTarget & ResourceType {
  return "kind" in target && "version" in target;
}

/** Holds a handler to its declared permissions, so that a gap shows on a laptop and not under RBAC. */
export class Access {
  static readonly #cache = new WeakMap<ActiveHandler, Access>();
  readonly #handler: string;
  readonly #permissions: readonly Permission[];

  private constructor(handler: string, permissions: readonly Permission[]) {
    this.#handler = handler;
    this.#permissions = permissions;
  }

  static of(handler: ActiveHandler): Access {
    const { definition, options } = handler;
    const access =
      Access.#cache.get(handler) ?? new Access(definition.name, permissionsOf(definition, options));
    Access.#cache.set(handler, access);
    return access;
  }

  static ofHook({ handler, permissions }: ActiveHook): Access {
    return new Access(handler, permissions);
  }

  allows(verb: Verb, target: Target, use: Use): boolean {
    return this.#permissions.some((permission) => covers(permission, verb, target, use));
  }

  require(verb: Verb, target: Target, use: Use): void {
    if (this.allows(verb, target, use)) return;
    const resource = resourceName(target) + (target.subresource ? `/${target.subresource}` : "");
    throw this.#undeclared([verb], resource + (use.namespace ? ` in ${use.namespace}` : ""), target);
  }

  /** For objects that are not known yet. A grant for only some names will do, and so will one for some namespaces unless one is given. */
  requireForSome(verbs: Verb[], target: Target, namespace: string | undefined): void {
    const isGranted = (verb: Verb): boolean =>
      this.#permissions.some((permission) =>
        covers(permission, verb, target, {
          namespace: namespace ?? permission.namespaces?.[0],
          name: permission.names?.[0],
        }),
      );
    const lacking = verbs.filter((verb) => !isGranted(verb));
    if (lacking.length > 0) throw this.#undeclared(lacking, `${resourceName(target)} in a prune`, target);
  }

  /** The declared kind of an object that an action names. */
  typeOf(
    { apiVersion, kind }: Pick<KubeObject, "apiVersion" | "kind">,
    verbs: Verb[],
    subresource?: string,
  ): ResourceType {
    const group = groupOf(apiVersion);
    const declared = this.#permissions
      .map(({ target }) => target)
      .filter(isResourceType)
      .find((type) => type.group === group && type.kind === kind);
    if (declared === undefined) throw this.#undeclared(verbs, kind, { kind, subresource });
    const version = apiVersion.slice(apiVersion.indexOf("/") + 1);
    return { group, version, kind, plural: declared.plural, namespaced: declared.namespaced };
  }

  #undeclared(verbs: Verb[], what: string, { kind = "Kind", subresource }: Partial<Target>): TerminalError {
    const exported = kind === "HorizontalPodAutoscaler" ? "Hpa" : kind;
    const target = subresource ? `subresource(${exported}, "${subresource}")` : exported;
    return new HandlerMistakeError(
      `The handler ${this.#handler} tried to ${verbs.at(-1)} ${what}, which it does not declare. ` +
        `Add to its permissions: allow(${target}, ${verbs.map((verb) => `"${verb}"`).join(", ")})`,
    );
  }
}
