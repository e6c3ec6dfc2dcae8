import type * as z from "zod";
import { ShardloopError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import type { KubeObject, ResourceType } from "../kube/objects.ts";
import type { CrdOptions, GeneratedCrd } from "./crd.ts";
import { type Defaulted, missingDefault } from "./defaults.ts";

/** A type of object, together with the TypeScript type that reading it gives. */
export interface Kind<T extends KubeObject = KubeObject> extends ResourceType {
  readonly crd?: CrdOptions;
  /** Only when the CRD is generated from it. */
  readonly schema?: z.ZodType;
  /** Returns the very object it is given, or throws if that does not fit the kind's schema. */
  check(object: KubeObject): T;
}

export function isKind(kind: unknown): boolean {
  return isRecord(kind) && typeof kind.plural === "string" && typeof kind.check === "function";
}

export type ObjectOf<K> = K extends Kind<infer T> ? T : never;

export interface KindNames {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
  readonly plural: string;
  /** Default: true. */
  readonly namespaced?: boolean;
}

type KindDefinition = KindNames & { readonly crd?: CrdOptions };

/** Describes a kind of your own, whose CRD is generated from the schema. The API server fills in the defaults. */
export function defineKind<Schema extends z.ZodType<object, object>>(
  definition: KindNames & { readonly schema: Schema; readonly crd: GeneratedCrd },
): Kind<KubeObject & Defaulted<z.input<Schema>, z.output<Schema>>>;
/**
 * Describes a kind. The schema covers the fields beside `metadata` that you read. It only checks:
 * objects keep their unknown fields, and its defaults and transforms are not applied.
 */
export function defineKind<Schema extends z.ZodType<object, object>>(
  definition: KindDefinition & { readonly schema: Schema },
): Kind<KubeObject & z.input<Schema>>;
export function defineKind<T extends KubeObject = KubeObject>(definition: KindDefinition): Kind<T>;
export function defineKind({ schema, ...names }: KindDefinition & { readonly schema?: z.ZodType }): Kind {
  const generated = names.crd !== undefined && names.crd?.manifest === undefined;
  return {
    ...names,
    ...(generated && { schema }),
    namespaced: names.namespaced ?? true,
    check(object) {
      const missing = generated && schema && missingDefault(schema, object);
      if (missing) {
        throw new ShardloopError(
          "CRD_OUTDATED",
          `${names.kind} ${object.metadata.name} has no ${missing.join(".")}, so the installed CRD lacks that default. ` +
            "Apply the output of `shardloop manifests`.",
        );
      }
      const issue = schema?.safeParse(object).error?.issues[0];
      if (issue === undefined) return object;
      throw new ShardloopError(
        "OBJECT_INVALID",
        `${names.kind} ${object.metadata.name} does not fit the handler's schema at ${issue.path.join(".")}: ` +
          `${issue.message}. Correct the object, or widen the schema.`,
      );
    },
  };
}
