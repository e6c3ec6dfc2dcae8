import { type Admission, isPolicy } from "../api/admission.ts";
import type { Handler } from "../api/handler.ts";
import { suggest } from "./problems.ts";

const HANDLER_KEYS: Record<keyof Handler, true> = {
  name: true,
  for: true,
  reconcile: true,
  options: true,
  state: true,
  changesIn: true,
  concerns: true,
  retains: true,
  summarize: true,
  watches: true,
  outsideEvents: true,
  evidence: true,
  permissions: true,
  iam: true,
  cloudWatchMetrics: true,
  slots: true,
  sideEffects: true,
  finalizer: true,
  admission: true,
  preflight: true,
  diagnose: true,
  release: true,
};

const FINALIZER_KEYS: Record<keyof NonNullable<Handler["finalizer"]>, true> = {
  name: true,
  finalize: true,
  whenLeftOut: true,
};

function unknownIn(what: string, given: object, known: object): string[] {
  return Object.keys(given)
    .filter((key) => !Object.hasOwn(known, key))
    .map(
      (key) =>
        `${what} has the unknown key ${JSON.stringify(key)}, which is ignored. ${suggest(key, Object.keys(known))}`,
    );
}

/** Such a key is most likely mistyped, but refusing it would stop a handler that works. */
export function unknownKeyWarnings(handler: Handler | Admission): string[] {
  // A policy with such a key is refused.
  if (isPolicy(handler)) return [];
  return [
    ...unknownIn(`The handler ${handler.name}`, handler, HANDLER_KEYS),
    ...unknownIn(`The finalizer of ${handler.name}`, handler.finalizer ?? {}, FINALIZER_KEYS),
  ];
}
