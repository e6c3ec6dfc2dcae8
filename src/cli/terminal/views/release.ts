import { describeObject } from "../../../../events/request.ts";
import type { ReleaseResult } from "../../../ops/release/release.ts";
import { count, section, type Text } from "../output.ts";

/** `cluster` is set in a fleet. `hooks` says how to remove the handler's admission hooks. */
export function releaseLines(
  handler: string,
  { released, left }: ReleaseResult,
  cluster?: string,
  hooks?: string,
): Text[] {
  const next =
    cluster === undefined
      ? `Take it out of the config now, or undo this with "shardloop resume ${handler}".`
      : `Take it out of ${cluster} now, or undo this with "shardloop resume ${handler} --cluster ${cluster}".`;
  return [
    "",
    ...section(
      "Not finished",
      left.map(({ object, reason }) => (object ? `${describeObject(object)}: ${reason}` : reason)),
    ),
    `Released ${count(released.length, "object")}. ${handler} stays paused, so that it adds nothing back.`,
    ...(hooks === undefined ? [] : [`Its admission hooks now allow every request unchanged. ${hooks}`]),
    left.length > 0 ? "Release again once the rest can go ahead." : next,
  ];
}
