import { type Clock, isAhead, sleep } from "../../base/clock.ts";
import { isAlive, type Lease } from "../../engine/index.ts";

const POLL_MS = 500;

/**
 * How far this machine's clock is ahead of the forwarder's, if that is why the lease looks lapsed, and
 * otherwise 0. Only a renewal shows it, so this waits for one, for at most the lease's length.
 */
export async function clockLead(
  clock: Clock,
  lease: Lease | undefined,
  readAgain: () => Promise<Lease | undefined>,
  mostMs: number,
): Promise<number> {
  if (lease === undefined || isAlive(lease, clock.now()) || isAhead(clock.now(), lease.expiresAt)) return 0;
  const endsAt = clock.monotonic() + Math.min(lease.expiresAt - lease.report.at, mostMs);
  while (clock.monotonic() < endsAt) {
    await sleep(clock, POLL_MS);
    const renewedAt = (await readAgain())?.report.at ?? lease.report.at;
    if (renewedAt !== lease.report.at) return clock.now() - renewedAt;
  }
  return 0;
}
