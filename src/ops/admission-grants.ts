import type { Settings } from "../engine/index.ts";
import { configurationTypes, type WebhookAddress } from "../webhook/hooks.ts";
import type { Grant } from "./grants.ts";

/** What keeping the `caBundle` takes, in any mode. */
export function caBundleGrants(settings: Settings, { name, keepCaBundle }: WebhookAddress): Grant[] {
  return (keepCaBundle ? configurationTypes(settings) : []).flatMap(({ group, plural: resource }) =>
    (["list", "watch", "update"] as const).map((verb) => ({
      namespace: undefined,
      group,
      resource,
      name,
      verb,
    })),
  );
}
