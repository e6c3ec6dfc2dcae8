import { JSONParse } from "json-with-bigint";
import { stringify } from "lossless-json";

export type Json =
  string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json | undefined };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

// Kubernetes stores integers of 64 bits, and a number is exact only up to 53. Handlers and their schemas
// expect numbers, so such an integer is parsed to the nearest one and its digits are remembered beside it.

/** Text without this has no large integer, and is left to the built-in functions, which are far quicker. */
const MAY_HOLD_LARGE_INTEGER = /[:,[]\s*-?\d{16,}\s*[,}\]]/;
/** From here on JSON.stringify writes an exponent, as the API server does. */
const SMALLEST_WITH_EXPONENT = 1e21;

/** For each parsed object or list with a large integer at any depth: those that it holds directly, by key. */
const largeIntegers = new WeakMap<object, Map<string, bigint>>();

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function roundInPlace(container: Record<string, unknown>): void {
  const own = new Map<string, bigint>();
  let holdsAny = false;
  for (const [key, value] of Object.entries(container)) {
    if (typeof value === "bigint") {
      own.set(key, value);
      container[key] = Number(value);
    } else if (isContainer(value)) {
      roundInPlace(value);
      holdsAny ||= largeIntegers.has(value);
    }
  }
  if (holdsAny || own.size > 0) largeIntegers.set(container, own);
}

/** Gives what JSON.parse gives, and remembers the large integers for the functions below. */
export function parseJson(text: string): unknown {
  if (!MAY_HOLD_LARGE_INTEGER.test(text)) return JSON.parse(text);
  const value: unknown = JSONParse(text);
  if (isContainer(value)) roundInPlace(value);
  return value;
}

/** The large integers in something that `parseJson` made. It costs nothing when there are none. */
export function largeIntegersIn(parsed: unknown): bigint[] {
  const own = isContainer(parsed) ? largeIntegers.get(parsed) : undefined;
  return own === undefined
    ? []
    : [...own.values(), ...Object.values(parsed as object).flatMap(largeIntegersIn)];
}

/**
 * The value with each large integer as a BigInt, or the very same value if it has none. `lookUp` is asked
 * about a number that has been copied out of the object or list in which it was parsed.
 */
export function withBigInts(value: unknown, lookUp?: (rounded: number) => bigint | undefined): unknown {
  if (typeof value === "number") {
    const size = Math.abs(value);
    const isLarge = size > Number.MAX_SAFE_INTEGER && size < SMALLEST_WITH_EXPONENT;
    return isLarge ? (lookUp?.(value) ?? BigInt(String(value))) : value;
  }
  if (!isContainer(value) || typeof value.toJSON === "function") return value;
  const parsed = largeIntegers.get(value);
  let changed = false;
  const entries = Object.entries(value).map(([key, item]): [string, unknown] => {
    const digits = parsed?.get(key);
    const exact = digits !== undefined && Number(digits) === item ? digits : withBigInts(item, lookUp);
    changed ||= !Object.is(exact, item);
    return [key, exact];
  });
  if (!changed) return value;
  return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
}

/** Like JSON.stringify, but exact for BigInts and for the large integers that `parseJson` remembers. */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    const text = JSON.stringify(value, null, indent);
    if (!MAY_HOLD_LARGE_INTEGER.test(text)) return text;
  } catch {
    // It has a BigInt. Any other flaw throws again below.
  }
  return stringify(withBigInts(value), null, indent) as string;
}

/** A copy of an object or a list, as it would come back from JSON, with its large integers remembered. */
export function cloneJson(value: object): unknown {
  return parseJson(stringifyJson(value));
}

/** The same for something that `parseJson` made, in a fraction of the time. */
export function copyParsed<T extends object>(parsed: T): T {
  const copy = (Array.isArray(parsed) ? [...parsed] : { ...parsed }) as Record<string, unknown>;
  for (const key of Object.keys(copy)) {
    const value = copy[key];
    if (isContainer(value)) copy[key] = copyParsed(value);
  }
  const own = largeIntegers.get(parsed);
  if (own !== undefined) largeIntegers.set(copy, own);
  return copy as T;
}

/** The size of a value as it is stored or sent. */
export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value) ?? "");
}
