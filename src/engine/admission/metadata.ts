import { isRecord } from "../../base/json.ts";

/** Where an object has metadata of its own, or that of what it makes. */
const PLACES = ["", "spec.template.", "spec.jobTemplate.", "spec.jobTemplate.spec.template."];

function isText(value: unknown): boolean {
  return value === null || typeof value === "string";
}

function valueAt(patch: unknown, path: string): unknown {
  return path.split(".").reduce((at, key) => (isRecord(at) ? at[key] : undefined), patch) ?? null;
}

/**
 * The first mistake in the metadata of a merge patch, given as JSON. The API server fails a request whose patched
 * object it cannot decode, whatever the `failurePolicy`, and metadata has the same types in every kind.
 */
export function mistypedMetadata(patch: unknown): string | undefined {
  const metadata = valueAt(patch, "metadata");
  if (metadata !== null && !isRecord(metadata)) return "metadata must be an object";
  for (const path of ["metadata.name", "metadata.generateName", "metadata.namespace"])
    if (!isText(valueAt(patch, path))) return `${path} must be a string`;
  const finalizers = valueAt(patch, "metadata.finalizers") ?? [];
  if (!Array.isArray(finalizers) || !finalizers.every(isText))
    return "metadata.finalizers must be a list of strings";
  for (const path of PLACES.flatMap((at) => [`${at}metadata.labels`, `${at}metadata.annotations`])) {
    const map = valueAt(patch, path) ?? {};
    if (!isRecord(map)) return `${path} must be an object of strings`;
    const key = Object.keys(map).find((one) => !isText(map[one]));
    if (key !== undefined) return `${path}[${JSON.stringify(key)}] must be a string, or null to remove it`;
  }
  return undefined;
}
