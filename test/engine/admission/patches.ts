import fc from "fast-check";

const AWKWARD_KEYS = ["a", "b", "", "/", "~", "~0", "~1", "a/b~c", "-", "0", "01", "é😀", '"', "a.b", "%2F"];
const OBJECT_KEYS = ["__proto__", "constructor", "toString", "toJSON", "isLosslessNumber", "length"];

const key = fc.constantFrom(...AWKWARD_KEYS, ...OBJECT_KEYS);
const large = fc.constantFrom(2n ** 53n + 1n, 2n ** 53n + 3n, 2n ** 63n - 1n, -(2n ** 63n));
const scalar = fc.oneof(
  fc.constantFrom<unknown>(0, 1, -1.5, true, false, "", "x", "12n", "9007199254740993"),
  large,
);

/** Objects, in which a BigInt stands for a large integer. */
function objects(leaf: fc.Arbitrary<unknown>, depth = 3): fc.Arbitrary<Record<string, unknown>> {
  const inner = depth === 0 ? scalar : objects(scalar, depth - 1);
  const value =
    depth === 0 ? leaf : fc.oneof(leaf, objects(leaf, depth - 1), fc.array(inner, { maxLength: 2 }));
  return fc.array(fc.tuple(key, value), { maxLength: 5 }).map((entries) => Object.fromEntries(entries));
}

export const targets = objects(scalar);
export const mergePatches = objects(fc.oneof(scalar, fc.constant(null)));

/** JSON with sorted keys. It shares no code with the product. */
export function exactJson(value: any): string {
  if (typeof value === "bigint") return String(value);
  if (Array.isArray(value)) return `[${value.map(exactJson)}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const fields = Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}:${exactJson(item)}`);
  return `{${fields.sort()}}`;
}

export function parseExactly(text: string): any {
  const marked = text.replace(/"(?:[^"\\]|\\.)*"|(-?\d{16,})/g, (all, digits) =>
    digits ? `"#${digits}"` : all,
  );
  return JSON.parse(marked, (_, value) =>
    /^#-?\d+$/.test(typeof value === "string" ? value : "") ? BigInt(value.slice(1)) : value,
  );
}

/** The merge patch, less removals under a parent that is not there. */
export function needed(target: any, changes: any): any {
  const isObject = (value: any) => value !== null && Object.getPrototypeOf(value) === Object.prototype;
  const setsNothing = (change: any): boolean =>
    change === null ||
    (isObject(change) && Object.keys(change).length > 0 && Object.values(change).every(setsNothing));
  if (!isObject(target) || !isObject(changes)) return changes;
  return Object.fromEntries(
    Object.entries(changes).flatMap(([key, change]) => {
      if (Object.hasOwn(target, key)) return [[key, needed(target[key], change)]];
      return setsNothing(change) ? [] : [[key, change]];
    }),
  );
}
