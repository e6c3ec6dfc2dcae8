import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { urlEvent } from "../../src/sandbox/aws/function-url.ts";
import { aReview } from "../../test/engine/admission/support.ts";
import { realisticPod } from "../pods.ts";
import { reviewCost } from "./cost.ts";
import { type Sample, withRig } from "./rig.ts";

const POLICY = fileURLToPath(new URL("../../examples/handlers/registry/handler.ts", import.meta.url));
const RUNS = 200;
/** Longer than an instance keeps the pauses or its counts. */
const QUIET_MS = 10_100;

function meanOf(samples: readonly Sample[]): Sample {
  const names = new Set(samples.flatMap((sample) => Object.keys(sample)));
  const total = (name: string): number => samples.reduce((sum, one) => sum + (one[name] ?? 0), 0);
  return Object.fromEntries([...names].map((name) => [name, total(name) / samples.length]));
}

/** What a million reviews by the example policy cost. */
export function admissionCost(): Promise<string> {
  const object = realisticPod("shop", "web");
  const allowed = object.spec.containers.map(({ image }: { image: string }) => image.split("/")[0]);
  return withRig(
    async ({ installation, stack, invoke }) => {
      const target = stack.function(installation.names.admission);
      const request = {
        method: "POST",
        url: "/validate/registry?timeout=5s",
        headers: { "content-type": "application/json" },
        body: Buffer.from(aReview({ object })),
      };
      async function review(times: number, apartMs: number): Promise<Sample> {
        const samples: Sample[] = [];
        while (samples.length < times)
          samples.push(await delay(apartMs).then(() => invoke(target, urlEvent(request))));
        const answer = JSON.stringify(target.invocations.at(-1)?.result);
        if (!answer.includes('allowed\\":true')) throw new Error(`The Pod was not admitted: ${answer}`);
        return meanOf(samples);
      }
      const cold = await review(1, 0);
      const rows = {
        "back to back": await review(RUNS, 0),
        "10 s apart": await review(2, QUIET_MS),
        "each a cold start": cold,
      };
      const costs = Object.entries(rows).map(
        ([how, sample]) =>
          `${how} $${reviewCost(installation, sample)} (${sample.billedMs!.toFixed(0)} ms billed)`,
      );
      return `A million reviews: ${costs.join("; ")}`;
    },
    { handlers: { [POLICY]: { allowed } } },
  );
}
