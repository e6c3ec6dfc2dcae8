import { UsageError } from "../../src/base/errors.ts";
import type { ActiveHook } from "../../src/engine/index.ts";
import type { Installation } from "../installation.ts";
import { localArn, type Statement } from "./cloudformation.ts";

/** Past the slowest hook's timeout, for `doctor`'s checks. */
const SPARE_SECONDS = 10;

function hooksOf({ settings }: Installation): readonly ActiveHook[] {
  return settings.admission?.hooks ?? [];
}

/** Refuses to put a hook with side effects behind a public URL, unless the config says to. */
export function requireOptIn(installation: Installation): void {
  const { config, path } = installation;
  const handlers = new Set(hooksOf(installation).flatMap((hook) => (hook.sideEffects ? hook.handler : [])));
  if (handlers.size === 0 || config.aws.allowPublicSideEffects) return;
  throw new UsageError(
    "ADMISSION_PUBLIC",
    `${path}: the admission hooks of ${[...handlers].join(", ")} have side effects, such as reserving room in a quota. ` +
      "On AWS they are served at a public URL, since an API server cannot sign in to it. Whoever learns that URL could " +
      "set them off, and so keep a quota full. To accept that, set aws.allowPublicSideEffects: true. See node_modules/shardloop/docs/admission-on-aws.md.",
  );
}

/** What the function's entry in osls's `functions` has of its own. */
export function behindUrl(installation: Installation): object {
  requireOptIn(installation);
  return {
    description: "Answers the API server's admission reviews",
    timeout: Math.max(...hooksOf(installation).map(({ timeoutSeconds }) => timeoutSeconds)) + SPARE_SECONDS,
    // With no authorizer, osls adds the URL's two permissions and an output.
    url: true,
  };
}

/** Strangers can call this function, so it can write no pause, checkpoint or saved manifest, and read only the first. */
export function admissionTableAccess(installation: Installation): Statement[] {
  const { names, settings } = installation;
  const hooks = hooksOf(installation);
  const reservations = (some: readonly ActiveHook[]): string[] => [
    ...new Set(some.map(({ handler }) => `reservations/${handler}`)),
  ];
  // The cluster that a fleet began with keeps its records where they were.
  const homes = settings.fleet === undefined ? [""] : ["", "cluster/*/"];
  const on = (Action: string, partitions: readonly string[], shared: readonly string[] = []): Statement => {
    const keys = [...homes.flatMap((home) => partitions.map((partition) => home + partition)), ...shared];
    return {
      Effect: "Allow",
      Action,
      Resource: localArn("dynamodb", `table/${names.table}`),
      Condition: { "ForAllValues:StringLike": { "dynamodb:LeadingKeys": keys } },
    };
  };
  const reserving = hooks.filter(({ sideEffects, mode }) => sideEffects && mode === "apply");
  return [
    on(
      "dynamodb:GetItem",
      ["control", "admission", ...reservations(hooks)],
      settings.fleet && ["fleet/control"],
    ),
    on("dynamodb:PutItem", ["admission", ...reservations(reserving)]),
  ];
}
