import { isPolicy } from "../../src/api/admission.ts";
import type { Handler, IamStatement } from "../../src/api/index.ts";
import { messageOf, UsageError } from "../../src/base/errors.ts";
import { type Settings, settingsFor } from "../../src/engine/index.ts";
import { saysHowToReach } from "../../src/kube/how-to-reach.ts";
import type { FunctionKind } from "../../src/runtime/aws/names.ts";
import { allow, type Statement } from "./cloudformation.ts";

interface Grant {
  readonly actions: readonly string[];
  readonly resources: readonly string[];
}

function grantsOf({ handlers, clusterName, admission }: Settings, kind: FunctionKind): Grant[] {
  const hooks = new Map(admission?.hooks.map((hook) => [hook.handler, hook]));
  // A reconciler's statements that write are for its workers, and strangers can call its hooks.
  const reviewers = [...hooks.values()].map((hook) =>
    isPolicy(hook.definition) ? hook : { ...hook, mode: "observe" },
  );
  return (kind === "admission" ? reviewers : handlers).flatMap(({ definition, options, mode }) =>
    declaredBy(definition, options, clusterName)
      .filter(({ readOnly }) => readOnly === true || mode === "apply")
      // IAM refuses an empty list, which options can easily give.
      .filter(({ actions, resources }) => actions.length > 0 && resources.length > 0),
  );
}

/** Each cluster's settings, as far as they are known before discovery has run. */
function clusterSettings(
  settings: Settings,
  { clusters, discovers }: NonNullable<Settings["fleet"]>,
): Settings[] {
  // A discovered cluster's labels are its tags, so any handler may turn out to run there.
  const unselected = <T>(all: readonly T[]): T[] => all.map((one) => ({ ...one, clusterSelector: [] }));
  const { handlers, admission } = settings;
  const anywhere = {
    ...settings,
    handlers: unselected(handlers),
    admission: admission && { ...admission, hooks: unselected(admission.hooks) },
  };
  return [...clusters, ...(discovers ? [{ name: "*" }] : [])].map((entry) =>
    saysHowToReach(entry)
      ? settingsFor(settings, entry)
      : settingsFor(anywhere, { mode: "observe", ...entry }),
  );
}

/** What the handlers declare in `iam`. In a fleet, for each cluster that they run on, in the mode that they have there. */
export function handlerAccess(settings: Settings, kind: FunctionKind): Statement[] {
  if (settings.fleet === undefined)
    return grantsOf(settings, kind).map(({ actions, resources }) => allow(actions, resources));
  const merged = new Map<string, Grant>();
  for (const { actions, resources } of clusterSettings(settings, settings.fleet).flatMap((one) =>
    grantsOf(one, kind),
  )) {
    const earlier = merged.get(actions.join())?.resources ?? [];
    merged.set(actions.join(), { actions, resources: [...new Set([...earlier, ...resources])] });
  }
  return [...merged.values()].map(({ actions, resources }) => allow(actions, resources));
}

function declaredBy(
  { name, iam = [] }: Pick<Handler, "name" | "iam">,
  options: unknown,
  clusterName: string,
): readonly IamStatement[] {
  try {
    return typeof iam === "function" ? iam(options, { clusterName }) : iam;
  } catch (error) {
    const hint = options === undefined ? " Its options are undefined, since it has no options schema." : "";
    throw new UsageError("IAM_FAILED", `The iam function of ${name} threw: ${messageOf(error)}.${hint}`);
  }
}
