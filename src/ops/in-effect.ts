import type { Lease, Settings } from "../engine/index.ts";
import { parseSelector } from "../kube/selector.ts";

/** The config, corrected by what the engine last said of itself: it may run with --dry-run or a selector. */
export function settingsInEffect(settings: Settings, lease: Lease | undefined): Settings {
  if (lease === undefined) return settings;
  const { modes, watchSelector: text } = lease.report;
  const reported = new Map(Object.entries(modes));
  const { admission } = settings;
  return {
    ...settings,
    admission: admission && {
      ...admission,
      hooks: admission.hooks.map((hook) => ({ ...hook, mode: reported.get(hook.handler) ?? hook.mode })),
    },
    handlers: settings.handlers.map((one) => ({
      ...one,
      mode: reported.get(one.definition.name) ?? one.mode,
    })),
    watchSelector: text === undefined ? undefined : { text, selector: parseSelector(text) },
  };
}

export function isEnabled({ report }: Lease, handler: string): boolean {
  return Object.hasOwn(report.modes, handler);
}
