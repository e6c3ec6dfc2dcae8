import type { ApiServer } from "./api-server.ts";
import { SECTIONS } from "./handler.ts";
import type { World } from "./world.ts";

export const EXCLUDED_NAMESPACE = "excluded";

const LEDGERS = ["w", "x", "y", "z"];
const LINES = ["1", "2", "3", "4", "5", "6"];
// "none" matches no shard.
const SHARD_LABELS = ["one", "one", "two", "two", "none"];

/** One random edit: a ledger or a line is made, changed, moved, deleted or made anew. */
export function editSomething(world: World, server: ApiServer, ledgerShare: number): void {
  const namespace = world.random() < 0.08 ? EXCLUDED_NAMESPACE : "books";
  const isLedger = world.random() < ledgerShare;
  const [kind, name] = isLedger ? ["Ledger", world.pick(LEDGERS)] : ["Line", world.pick(LINES)];
  const labels = { shard: world.pick(SHARD_LABELS) };
  const spec: any = isLedger
    ? { title: world.between(1, 999), polled: world.random() < 0.2 }
    : {
        ledger: world.pick(LEDGERS),
        section: world.pick(SECTIONS),
        amount: world.between(0, 4),
        void: world.random() < ledgerShare + 0.05,
      };
  const fresh = { apiVersion: "sim.test/v1", kind, metadata: { namespace, name, labels }, spec };
  const live = server.find(kind, fresh.metadata);
  const roll = world.random();
  if (live === undefined) server.put(fresh);
  else if (roll < 0.15) {
    server.remove(live);
    if (roll < 0.07) server.put(fresh);
  } else if (roll < (isLedger ? 0.55 : 0.2)) server.put({ ...live, metadata: { ...live.metadata, labels } });
  else {
    const field = world.pick(Object.keys(spec));
    server.put({ ...live, spec: { ...live.spec, [field]: spec[field] } });
  }
}
