import type { KubeObject } from "../kube/objects.ts";
import type { Action, EventSpec } from "./actions.ts";

export interface NoteOptions {
  /** Recorded when the note first appears or its reason changes, and not again. */
  readonly event?: EventSpec;
}

export interface WarningOptions extends NoteOptions {
  /** `shardloop status` shows it too. It is for what reaches beyond one object, such as a halt. */
  readonly inStatus?: boolean;
}

/** Something a handler decided or found that is not a write. `plan` and `explain` show it. */
export type Note = WarningOptions &
  (
    | {
        readonly type: "keep" | "wait" | "info" | "warning";
        readonly object: KubeObject;
        readonly reason: string;
      }
    | { readonly type: "later"; readonly action: Action; readonly at: number }
  );

/** The object stays as it is, on purpose. */
export function keep(object: KubeObject, reason: string, options?: NoteOptions): Note {
  return { type: "keep", object, reason, ...options };
}

/** The object stays as it is until something else happens. */
export function wait(object: KubeObject, reason: string, options?: NoteOptions): Note {
  return { type: "wait", object, reason, ...options };
}

export function info(object: KubeObject, reason: string, options?: NoteOptions): Note {
  return { type: "info", object, reason, ...options };
}

export function warn(object: KubeObject, reason: string, options?: WarningOptions): Note {
  return { type: "warning", object, reason, ...options };
}

/**
 * Announces an action for the time `at` (epoch milliseconds). The engine does not apply it: it
 * reconciles again at that time, and the handler decides afresh.
 */
export function later(action: Action, at: number, options?: NoteOptions): Note {
  return { type: "later", action, at, ...options };
}
