// What pause, resume and release mean for a handler that has admission hooks.
import type { Settings } from "../../../engine/index.ts";

type Hooked = Pick<Settings, "admission">;

/** Those with a hook that is in apply mode. `names` defaults to all. */
function enforcing({ admission }: Hooked, names?: readonly string[]): string {
  const hooks = admission?.hooks.filter(
    ({ handler, mode }) => mode === "apply" && (names?.includes(handler) ?? true),
  );
  return [...new Set(hooks?.map(({ handler }) => handler))].join(", ");
}

export function pausedHookLines(settings: Hooked, handler: string | undefined): string[] {
  const names = enforcing(settings, handler === undefined ? undefined : [handler]);
  return names ? [`Until then, the admission hooks of ${names} allow every request unchanged.`] : [];
}

export function resumedHookLines(settings: Hooked, resumed: readonly string[]): string[] {
  const names = enforcing(settings, resumed);
  return names ? [`The admission hooks of ${names} act again. What they let in meanwhile stays.`] : [];
}
