/** A Kubernetes quantity, such as `250m` or `1.5Gi`, held exactly. */
export interface Quantity {
  /** The value times 10^9, which is the finest that Kubernetes keeps. Compare quantities by this. */
  readonly nanos: bigint;
  /** How it prints: `1536Mi`, `1500k` or `1500e3`. */
  readonly format: "binary" | "decimal" | "exponent";
}

const LONGEST_TEXT = 128;
const LARGEST_EXPONENT = 100;
const CACHE_SIZE = 2048;

const UNIT = 10n ** 9n;
const LARGEST_BINARY = (2n ** 63n - 1n) * UNIT;
const GRAMMAR = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]))?$/;
/** Each is 1000 times the one before. */
const DECIMAL_SUFFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/** Each is 1024 times the one before. */
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

// A cluster's containers repeat a few dozen values, so nearly every parse is a look-up.
const cache = new Map<string, Quantity>();

/** `value` times 10^`power`, rounded up. */
function scale(value: bigint, power: number): bigint {
  if (power >= 0) return value * 10n ** BigInt(power);
  // Every divisor longer than the value gives the same result, so a huge one is never computed.
  const divisor = 10n ** BigInt(Math.min(-power, 2 * LONGEST_TEXT));
  return (value + divisor - 1n) / divisor;
}

function parse(text: string): Quantity | undefined {
  const [, sign, whole = "", fraction = "", binary, exponent, decimal = ""] = GRAMMAR.exec(text) ?? [];
  if (whole === "" && fraction === "") return undefined;
  const power = exponent === undefined ? DECIMAL_SUFFIXES.indexOf(decimal) * 3 - 9 : Number(exponent);
  if (power > LARGEST_EXPONENT) return undefined;

  const digits = BigInt(whole + fraction) << BigInt(10 * BINARY_SUFFIXES.indexOf(binary ?? ""));
  let size = scale(digits, power + 9 - fraction.length);
  let format: Quantity["format"] = exponent === undefined ? "decimal" : "exponent";
  if (binary !== undefined) {
    if (size > LARGEST_BINARY) size = LARGEST_BINARY;
    if (size >= UNIT) format = "binary";
  }
  return Object.freeze({ nanos: sign === "-" ? -size : size, format });
}

/**
 * Reads a quantity as the API server does: rounded away from zero to 10^-9, and capped at 2^63-1 if
 * binary. Undefined if it is no quantity, is longer than 128 characters or has an exponent above 100.
 */
export function parseQuantity(input: string | number): Quantity | undefined {
  const text = String(input);
  if (text.length > LONGEST_TEXT) return undefined;
  let quantity = cache.get(text);
  if (quantity === undefined) {
    quantity = parse(text);
    if (cache.size >= CACHE_SIZE) cache.clear();
    if (quantity !== undefined) cache.set(text, quantity);
  }
  return quantity;
}

/** Divides by `base` for as long as the value stays whole, `most` times at most. */
function factor(value: bigint, base: bigint, most: number): [rest: bigint, times: number] {
  let [rest, times] = [value, 0];
  for (; times < most && rest % base === 0n; times++) rest /= base;
  return [rest, times];
}

/** The canonical form: a whole number with the largest suffix of its format that loses nothing. */
export function formatQuantity({ nanos, format }: Quantity): string {
  if (nanos === 0n) return "0";
  if (format === "binary" && nanos % UNIT === 0n && (nanos < 0n ? -nanos : nanos) >= 1024n * UNIT) {
    const [rest, times] = factor(nanos / UNIT, 1024n, BINARY_SUFFIXES.length - 1);
    return `${rest}${BINARY_SUFFIXES[times]}`;
  }
  const [rest, times] = factor(nanos, 1000n, Math.floor((LARGEST_EXPONENT + 9) / 3));
  const power = times * 3 - 9;
  const suffix = format === "exponent" && power !== 0 ? undefined : DECIMAL_SUFFIXES[times];
  return `${rest}${suffix ?? `e${power}`}`;
}

/** The sum has the format of its first term that is not zero. */
export function addQuantities(a: Quantity, b: Quantity): Quantity {
  return a.nanos === 0n ? b : { nanos: a.nanos + b.nanos, format: a.format };
}
