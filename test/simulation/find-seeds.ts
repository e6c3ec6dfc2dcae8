// npm run simulate:mutations -- [--seeds COUNT] [WORDS...]
// Says how many seeds notice each mutation whose name has one of the words, and saves the first that does.
import { writeFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import saved from "./catching-seeds.json" with { type: "json" };
import { applies, bundledSimulation, violationWith } from "./mutant.ts";
import { mutations } from "./mutations.ts";

const MOST_SEEDS = 12;

const { values, positionals: words } = parseArgs({
  options: { seeds: { type: "string", default: "1" } },
  allowPositionals: true,
});
const simulation = await bundledSimulation(mutations);
const seeds = new Map(Object.entries<number>(saved));

for (const mutation of mutations) {
  const { broken, caughtBy, file, find } = mutation;
  if (words.length > 0 && !words.some((word) => broken.includes(word))) continue;
  const catching: number[] = [];
  let tried = 0;
  while (applies(mutation) && tried < (catching.length > 0 ? Number(values.seeds) : MOST_SEEDS))
    if ((await violationWith(simulation, mutation, ++tried))?.startsWith(caughtBy)) catching.push(tried);
  console.log(tried > 0 ? `${catching.length} of ${tried}: ${broken}` : `${file} does not hold ${find} once`);
  if (catching[0] === undefined) process.exitCode = 1;
  else seeds.set(broken, catching[0]);
}
const current = [...seeds].filter(([name]) => mutations.some(({ broken }) => broken === name)).sort();
const text = JSON.stringify(Object.fromEntries(current), undefined, 2);
await writeFile(new URL("catching-seeds.json", import.meta.url), `${text}\n`);
