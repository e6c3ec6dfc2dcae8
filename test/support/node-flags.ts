/** Most commands end before optimised code or a collection in the background could pay for itself. */
export const SHORT_LIVED = [
  "--no-opt",
  "--no-wasm-tier-up",
  "--no-wasm-dynamic-tiering",
  "--single-threaded-gc",
  "--min-semi-space-size=16",
  "--initial-old-space-size=128",
  "--no-memory-reducer",
];
