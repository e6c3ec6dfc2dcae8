import { allow, patchStatus } from "../../../src/api/index.ts";
import { assertion } from "../assertion.ts";
import type { Feature } from "../handlers.ts";
import { kindNamed, manifestOf, withSpec } from "../kinds.ts";

const NOT_STORED = assertion(7, "a dry run stores nothing");

const Trial = kindNamed("Trial");

/** Asks what the server would make of an object, and writes the answer in the App's status. */
export const dryRun: Feature = {
  name: "dry run",
  share: 0.1,
  once: true,
  join({ world, server }) {
    server.normalizers.set(Trial.kind, (trial) => withSpec(trial, { admitted: trial.metadata.name }));
    server.on("changed", ({ object }) => {
      if (object.kind === Trial.kind) world.violate(NOT_STORED, `the Trial ${object.metadata.name} exists`);
    });
    return {
      permissions: [allow(Trial, "create")],
      async reconcile(app, { cluster }) {
        const { namespace, name } = app.metadata;
        const { spec } = await cluster.dryRunCreate(Trial, manifestOf(Trial, { namespace, name }, {}));
        return { actions: [patchStatus(app, { admitted: spec.admitted }, "note the answer")] };
      },
      whatIsWrong: ({ metadata, status }) =>
        status?.admitted === metadata.name ? undefined : "lacks the answer to its dry run",
    };
  },
};
