// What a caller's URL says, apart from the listener so that a function needs no server.

/** Answers a GET, for `doctor` and for load balancers. */
export const HEALTH_PATH = "/healthz";

/** The API server's `?timeout=`, if it gave one. */
export function timeoutMsIn(query: string): number | undefined {
  const seconds = /(?:^|&)timeout=([1-9]\d?)s(?:&|$)/.exec(query)?.[1];
  return seconds === undefined ? undefined : Number(seconds) * 1000;
}
