import { isDeepStrictEqual } from "node:util";
import { describeObject } from "../../../events/request.ts";
import { isRecord } from "../../base/json.ts";
import { APPLIED_ANNOTATION } from "../../engine/index.ts";
import { isSecret, type KubeObject } from "../../kube/objects.ts";

/** The objects that a run left, by name, without what differs between any two runs. */
export type EndState = ReadonlyMap<string, unknown>;

const UID = /\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/g;
const TIME = /\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
const ALLOCATED = new Set(["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"]);
/** Annotations too: kubectl and others copy a Secret's data into them. */
const CONFIDENTIAL = /^(data|stringData|metadata\.annotations)\b/;
const SHOWN_DIFFERENCES = 10;

export function endStateOf(objects: readonly KubeObject[], namespace: string): EndState {
  const scrub = (text: string): string =>
    text.replaceAll(namespace, "<namespace>").replace(UID, "<uid>").replace(TIME, "<time>");
  return new Map(
    objects.map((object) => {
      const { managedFields: _fields, resourceVersion: _version, generation, ...metadata } = object.metadata;
      const json = JSON.stringify({ ...object, metadata }, (key, value: unknown) => {
        if (object.kind === "Service" && ALLOCATED.has(key) && value !== "None") return "<allocated>";
        // A hash of the child's manifest, which may include the run's namespace.
        if (key === APPLIED_ANNOTATION) return undefined;
        // How many edits it took is no part of the outcome, but whether the last was seen is.
        return key === "observedGeneration" && value === generation ? "<current>" : value;
      });
      return [scrub(describeObject({ ...metadata, kind: object.kind })), JSON.parse(scrub(json))];
    }),
  );
}

/** One line for each field that differs, up to a limit. */
export function differences(expected: EndState, actual: EndState): string[] {
  const lines = [...new Set([...expected.keys(), ...actual.keys()])].flatMap((name) => {
    if (!actual.has(name)) return [`${name} is missing`];
    if (!expected.has(name)) return [`${name} should not exist`];
    const [before, after] = [expected.get(name), actual.get(name)];
    return compare(before, after, [], isSecret(before as KubeObject)).map((line) => `${name}: ${line}`);
  });
  const hidden = lines.length - SHOWN_DIFFERENCES;
  return hidden > 0 ? [...lines.slice(0, SHOWN_DIFFERENCES), `and ${hidden} more`] : lines;
}

function compare(expected: unknown, actual: unknown, path: readonly string[], inSecret: boolean): string[] {
  if (isDeepStrictEqual(expected, actual)) return [];
  if ((isRecord(expected) && isRecord(actual)) || (Array.isArray(expected) && Array.isArray(actual))) {
    const [before, after] = [new Map(Object.entries(expected)), new Map(Object.entries(actual))];
    const keys = new Set([...before.keys(), ...after.keys()]);
    return [...keys].flatMap((key) => compare(before.get(key), after.get(key), [...path, key], inSecret));
  }
  const field = path.join(".");
  if (inSecret && CONFIDENTIAL.test(field)) {
    if (actual === undefined) return [`${field} is missing`];
    return [`${field} ${expected === undefined ? "should not exist" : "has another value"}`];
  }
  const show = (value: unknown): string => JSON.stringify(value)?.slice(0, 200) ?? "absent";
  return [`${field} is ${show(actual)}, not ${show(expected)}`];
}
