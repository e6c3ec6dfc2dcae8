// npm run simulate -- [--seeds COUNT] [--from SEED] [--trace]
import { parseArgs } from "node:util";
import { bundledSimulation } from "./mutant.ts";

const { values } = parseArgs({
  options: {
    seeds: { type: "string", default: "10000" },
    from: { type: "string", default: "1" },
    trace: { type: "boolean" },
  },
});
const simulate = await bundledSimulation();
const first = Number(values.from);
const count = values.trace ? 1 : Number(values.seeds);
const faults: Record<string, number> = {};
let [failed, withoutResync] = [0, 0];

for (let seed = first; seed < first + count; seed++) {
  const result = await simulate(seed, values.trace ? console.log : undefined);
  for (const [fault, times] of Object.entries(result.faults)) faults[fault] = (faults[fault] ?? 0) + times;
  if (result.withoutResync) withoutResync++;
  if (result.violation === undefined) continue;
  failed++;
  console.log(`seed ${seed}: ${result.violation} (replay: npm run simulate -- --from ${seed} --trace)`);
}
console.log({ seeds: count, failed, withoutResync, faults });
process.exitCode = failed > 0 ? 1 : 0;
