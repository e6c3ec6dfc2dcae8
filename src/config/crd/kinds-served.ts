import { ownKinds } from "../../api/declarations.ts";
import type { Kind } from "../../api/kind.ts";
import type { Settings } from "../../engine/index.ts";

/** The kinds that a handler or a hook is `for`. Those among them that have a `crd` are the installation's to install. */
export function kindsServed({ handlers, admission }: Pick<Settings, "handlers" | "admission">): Kind[] {
  return [
    ...handlers.flatMap(({ definition }) => ownKinds(definition)),
    ...(admission?.hooks ?? []).flatMap(({ kinds }) => kinds),
  ];
}
