import { formatDuration } from "../../api/duration.ts";
import { bold, indent, type Text } from "../output.ts";

/** A heading, its lines and a blank one. Nothing at all if there are no lines. */
export function section(heading: string, lines: readonly Text[]): Text[] {
  return lines.length === 0 ? [] : [bold(heading), ...indent(lines), ""];
}

/** Such as `3m ago` or `in 20s`. */
export function relativeTime(at: number, now: number): string {
  const distance = formatDuration(Math.round(Math.abs(at - now) / 1000) * 1000);
  return at > now ? `in ${distance}` : `${distance} ago`;
}
