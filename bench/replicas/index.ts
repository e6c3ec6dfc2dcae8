import { churn, failover } from "./availability.ts";
import { changeToWrite, IO_WAIT_MS, quietWait, throughput } from "./speed.ts";

const metOrMissed = (met: boolean) => (met ? "met" : "MISSED");

export const replicaBenchmarks: Record<string, () => Promise<string>> = {
  async "replicas-failover"() {
    const { SIGKILL, SIGTERM } = await failover();
    const shown = (seconds: number[], most: number) =>
      `${seconds.map((one) => one.toFixed(1)).join(", ")} s (at most ${most}: ${metOrMissed(Math.max(...seconds) <= most)})`;
    return `Until changes are handled again: after kill -9 ${shown(SIGKILL, 15)}; after SIGTERM ${shown(SIGTERM, 2)}`;
  },
  async "replicas-churn"() {
    const { changes, reconciles, processes, lost, heldTwice, settleSeconds } = await churn();
    return (
      `A rolling update of three replicas and two database restarts: ${changes} changes, ${reconciles} reconciles in ${processes} ` +
      `processes, settled in ${settleSeconds.toFixed(1)} s; ${lost} lost, ${heldTwice} held twice (none: ${metOrMissed(lost + heldTwice === 0)})`
    );
  },
  async "replicas-throughput"() {
    const [one = 0, four = 0] = await throughput();
    return `Reconciles a second: 1 replica ${one.toFixed(1)}, 4 replicas ${four.toFixed(1)}; ${(four / one).toFixed(2)} times (at least 3.5: ${metOrMissed(four / one >= 3.5)})`;
  },
  async "replicas-latency"() {
    const { embedded, postgres } = await changeToWrite();
    const ratio = postgres / embedded;
    return `Change to write: embedded ${embedded.toFixed(1)} ms, PostgreSQL ${postgres.toFixed(1)} ms; ${ratio.toFixed(2)} times (at most 1.5: ${metOrMissed(ratio <= 1.5)})`;
  },
  async "replicas-fairness"() {
    const { alone, flooded, backlog } = await quietWait();
    return (
      `p99 wait of a quiet namespace: alone ${alone} ms, beside at least ${backlog} queued requests ${flooded} ms; ` +
      `${flooded - alone} ms more (at most ${IO_WAIT_MS}: ${metOrMissed(flooded - alone <= IO_WAIT_MS)})`
    );
  },
};
