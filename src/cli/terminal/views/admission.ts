import { describeObject } from "../../../../events/request.ts";
import { formatDuration } from "../../../base/duration.ts";
import { relativeTime } from "../../../base/relative-time.ts";
import type { RecordedReview } from "../../../engine/index.ts";
import type { HookAccount, HookStatus } from "../../../ops/reviews.ts";
import { bold, dim, green, header, indent, red, section, type Text, yellow } from "../output.ts";
import { table } from "../table.ts";

const MAX_REVIEWS = 10;

function reviewLines(review: RecordedReview & { hook?: string }, now: number): Text[] {
  const { outcome, operation, object, user, at, count, message, hook } = review;
  const facts = [hook, user && `by ${user}`, relativeTime(at, now), count > 1 && `${count} times`];
  const style = outcome === "failed" ? red : yellow;
  return [
    [
      style(outcome),
      ` ${operation} ${describeObject(object)}`,
      dim(`  (${facts.filter(Boolean).join(", ")})`),
    ],
    ...indent([message], 4),
  ];
}

function hookRow({
  name,
  type,
  mode,
  paused,
  failurePolicy,
  outcomes,
  latencyMs,
  error,
}: HookStatus): Text[] {
  const first = [
    name,
    type,
    mode === "apply" && !paused ? mode : yellow(paused ? "paused" : mode),
    failurePolicy,
  ];
  if (outcomes === undefined) return [...first, red(error ?? "")];
  const withWould = (done: number, would: number): Text =>
    would > 0 ? [`${done} `, yellow(`(+${would} would)`)] : `${done}`;
  return [
    ...first,
    String(outcomes.allowed),
    withWould(outcomes.patched, outcomes["would-patch"]),
    withWould(outcomes.refused, outcomes["would-refuse"]),
    outcomes.failed > 0 ? red(String(outcomes.failed)) : "0",
    ...[latencyMs?.median, latencyMs?.p99].map((ms) => (ms === undefined ? "" : `<=${formatDuration(ms)}`)),
  ];
}

export function hookStatusLines(hooks: readonly HookStatus[] | undefined, now: number): Text[] {
  if (hooks === undefined) return [];
  const columns = header(
    "HOOK",
    "TYPE",
    "MODE",
    "ON FAILURE",
    "ALLOWED",
    "PATCHED",
    "REFUSED",
    "FAILED",
    "MEDIAN",
    "P99",
  );
  // Failures first: a caller is told to look here for the cause.
  const recent = hooks
    .flatMap(({ name, recent = [] }) => recent.map((review) => ({ ...review, hook: name })))
    .sort((a, b) => Number(b.outcome === "failed") - Number(a.outcome === "failed") || b.at - a.at);
  const hidden = recent.length - MAX_REVIEWS;
  return [
    ...section("Admission, in the last day", table([columns, ...hooks.map(hookRow)])),
    ...section("Recent reviews", [
      ...recent.slice(0, MAX_REVIEWS).flatMap((review) => reviewLines(review, now)),
      ...(hidden > 0 ? [dim(`and ${hidden} more, which -o json shows`)] : []),
    ]),
  ];
}

function standingOf({ exempt, paused, mode, error }: HookAccount): Text[] {
  if (error !== undefined) return [red(error)];
  if (exempt) return [[yellow("! "), "No hook sees this namespace."]];
  if (paused) return [[yellow("! "), "It is paused, so it allows everything unchanged."]];
  return mode === "observe"
    ? [[yellow("! "), "It is in observe mode, so it allows everything unchanged."]]
    : [];
}

export function hookAccountLines(account: HookAccount, now: number): Text[] {
  const { name, type, recent = [] } = account;
  return [
    bold(`${name}, at admission (${type})`),
    ...indent([
      ...standingOf(account),
      ...(recent.length === 0 ? [green("No refusal or failure is recorded for it.")] : []),
      ...recent.flatMap((review) => reviewLines(review, now)),
    ]),
    "",
  ];
}
