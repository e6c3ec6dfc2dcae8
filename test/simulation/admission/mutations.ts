import type { Mutation } from "../mutations.ts";

type Row = [broken: string, file: string, find: string, replace: string, caughtBy: string];

const IN_TIME = "a review is answered before the server's timeout";
const REVIEWER = "admission/reviewer.ts";

const rows: Row[] = [
  [
    "the server's timeout is ignored",
    REVIEWER,
    "Math.min(timeoutMs, timeoutSeconds * 1000)",
    "timeoutSeconds * 1000",
    IN_TIME,
  ],
  [
    "an answer waits for the pauses",
    REVIEWER,
    "this.#pauses.isPaused(hook.handler)",
    "(await this.#pauses.refresh(), this.#pauses.isPaused(hook.handler))",
    IN_TIME,
  ],
  [
    "exempt namespaces are left to the API server",
    "admission/exemptions.ts",
    "admission?.exemptNamespaces ?? []",
    "[]",
    "an exempt request passes",
  ],
  [
    "a pause is ignored",
    "admission/known-pauses.ts",
    "pauseOf(this.#pauses, handler) !== undefined",
    "false",
    "observe mode and a pause allow everything",
  ],
  [
    "a failure always refuses",
    REVIEWER,
    'policy === "Fail"',
    "true",
    "the policy or failurePolicy decides, whatever the store does",
  ],
  [
    "a batch that is sent again counts again",
    "records/reviews.ts",
    "current?.batches.includes(batch)",
    "false",
    "each review is counted once",
  ],
];

export const admissionMutations: Mutation[] = rows.map(([broken, file, find, replace, caughtBy]) => ({
  broken: `admission: ${broken}`,
  file: `src/engine/${file}`,
  find,
  replace,
  caughtBy: `rule 12, ${caughtBy}`,
  with: ["admission"],
}));
