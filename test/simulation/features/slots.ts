import { patchStatus } from "../../../src/api/index.ts";
import type { Write } from "../api-server.ts";
import { assertion } from "../assertion.ts";
import type { Feature } from "../handlers.ts";
import { withSpec } from "../kinds.ts";
import { changingAnApp } from "../users.ts";

const WITHIN_SLOTS = assertion(7, "actions wait for a slot");

const ROLLOUT_MS = 4000;

/** Rolls out the image of one App at a time. */
export const slots: Feature = {
  name: "slots",
  share: 0.3,
  once: true,
  join(scene, { name }) {
    const { world, server } = scene;
    const holders = (): string[] =>
      scene.records.get(`slots ${name}`)?.holders.map(({ object }: any) => object.name) ?? [];
    const isRolledOut = ({ spec, status }: any) => status?.image === (spec.image ?? 0);

    scene.edits.push(changingAnApp(scene, (app) => withSpec(app, { image: world.between(1, 999) })));
    server.on("sending", (write) => {
      const { handler, app, decision } = scene.originOf(write);
      if (handler !== name || !decision?.result?.slot || write.kind === "Event") return;
      if (scene.holdsClaim(write.process, name, app) && holders().join() !== app)
        world.violate(WITHIN_SLOTS, `${app} was written while the holders were [${holders()}]`);
    });
    // An App that has changed since it took its slot may be rolling. If it fails for good, the others must wait.
    const versionWhenTaken = new Map<string, string>();
    scene.on("decided", ({ handler, app: { metadata }, context, result }) => {
      if (handler === name && result?.slot && !context.slots.own)
        versionWhenTaken.set(metadata.name, metadata.resourceVersion);
    });
    // A restore of etcd can bring that version back.
    server.on(
      "changed",
      ({ object }) => object.kind === "App" && versionWhenTaken.delete(object.metadata.name),
    );
    // So may one for which something was done elsewhere.
    const mayBeRolling = (write: Write) => {
      const { handler, app, decision } = scene.originOf(write);
      if (handler === name && decision?.result?.slot) versionWhenTaken.delete(app);
    };
    server.on("landed", mayBeRolling);
    server.on("sending", (write) => write.kind === "Bucket" && mayBeRolling(write));
    const isStuck = () =>
      holders().some(
        (app) =>
          scene.app(app) &&
          scene.app(app).metadata.resourceVersion !== versionWhenTaken.get(app) &&
          scene.lastingFaults.some((has) => has !== waitsForGood && has(name, app)),
      );
    // The engine may yet learn that a stuck holder wrote nothing, and then a waiter goes ahead late.
    let wasStuck = false;
    const waitsForGood = (handler: string): boolean => {
      wasStuck ||= !world.faulty && isStuck();
      return handler === name && (wasStuck || isStuck());
    };
    scene.lastingFaults.push(waitsForGood);
    // Each retry of a refused write has the slot for a moment.
    const isRetrying = (app: string) => scene.checkpoint(name, app)?.claim;
    scene.expectations.push(() =>
      holders().every(isRetrying) || isStuck() ? undefined : `${holders()} keeps its slot`,
    );

    return {
      slots: () => 1,
      reconcile(app, { slots: { own }, now }) {
        if (isRolledOut(app) && (own === undefined || Math.abs(now - own.since) >= ROLLOUT_MS)) return {};
        const actions = [patchStatus(app, { image: app.spec.image ?? 0 }, "roll out")];
        return { actions, slot: {}, requeueAfter: ROLLOUT_MS };
      },
      whatIsWrong: (app) => (isRolledOut(app) ? undefined : "is not rolled out"),
    };
  },
};
