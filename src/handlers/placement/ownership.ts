import { FIELD_PATHS, FIELDS, type Field } from "./scheduling.ts";
import { podSpecPath, valueAt, type Workload } from "./workload.ts";

export interface FieldOwner {
  readonly field: Field;
  readonly manager: string;
  /** Flux or Argo CD, which would undo a change at their next sync. */
  readonly gitOps: string | undefined;
}

function gitOpsTool(manager: string): string | undefined {
  if (manager === "kustomize-controller" || manager === "helm-controller") return "Flux";
  return manager.startsWith("argocd") ? "Argo CD" : undefined;
}

/**
 * The fields whose whole value stands in someone's manifest. Each field is atomic and any change of it
 * ends the old ownership, so nothing in such a field is ours, even if we once put it there.
 */
export function declaredFields({ kind, metadata }: Workload): FieldOwner[] {
  return (metadata.managedFields ?? []).flatMap(({ manager = "", operation, fieldsV1 }) => {
    const gitOps = gitOpsTool(manager);
    if (gitOps === undefined && operation !== "Apply") return [];
    return FIELDS.filter((field) => {
      const path = [...podSpecPath(kind), ...FIELD_PATHS[field]].map((key) => `f:${key}`);
      return valueAt(fieldsV1, path) !== undefined;
    }).map((field) => ({ field, manager, gitOps }));
  });
}
