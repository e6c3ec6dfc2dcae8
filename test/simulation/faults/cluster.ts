import { Widget } from "../features/discovery.ts";
import { App } from "../kinds.ts";
import { FAULTS_MS, type Fault } from "../scene.ts";

export const compaction: Fault = {
  name: "compaction",
  share: 0.3,
  inject: (scene) => scene.sometime("compaction", () => scene.server.compact()),
};

/** etcd goes back to an older snapshot. */
export const restore: Fault = {
  name: "restore",
  share: 0.1,
  inject({ world, server, config, expectations }) {
    config.watchTimeoutMs = 40_000;
    const takenAt = world.between(0, FAULTS_MS / 2);
    world.after(takenAt, () => {
      const goBack = server.snapshot();
      world.after(world.between(0, FAULTS_MS / 2 - 1), () => world.strikes("restore", 1) && goBack());
    });
    // A forwarder that is frozen when the faults stop, or that takes over after that, begins to look later.
    const noticedBy = world.now + FAULTS_MS + 6 * config.watchTimeoutMs;
    expectations.push(() => (world.now < noticedBy ? "the restore may not have been noticed" : undefined));
  },
};

/** Widgets change their version, or are uninstalled. Apps are served under another version for a while. */
export const changingKinds: Fault = {
  name: "changing kinds",
  share: 0.2,
  inject(scene) {
    const { world, server } = scene;
    for (const version of [world.pick(["v2", null]), world.pick(["v1", "v2", "v3"])])
      scene.sometime("changed kind", () => server.serve(Widget.kind, version));
    if (world.random() < 0.6) return;
    scene.sometime("changed kind", () => server.serve(App.kind, "v2"));
    scene.on("faultsStopped", () => server.serve(App.kind, "v1"));
  },
};
