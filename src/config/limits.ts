/** Far above real use: they only turn a mistake or a hostile file into a quick refusal. */
export const MAX_CONFIG_BYTES = 1024 * 1024;
/** Keys and values, counted after aliases are expanded. */
export const MAX_CONFIG_VALUES = 200_000;
export const MAX_CONFIG_DEPTH = 64;
export const MAX_SHARDS = 256;
export const MAX_HANDLERS = 256;
export const MAX_NAMESPACES = 10_000;
export const MAX_CONCURRENCY = 1000;
/** The report counts the rest. */
export const MAX_PROBLEMS_SHOWN = 50;
export { MAX_SELECTOR_LENGTH } from "../kube/selector.ts";
