import { hooksOf } from "../../../src/config/hooks.ts";
import { Reviewer } from "../../../src/engine/index.ts";
import type { Installation } from "../installation.ts";
import type { Process } from "../process.ts";
import type { Scene } from "../scene.ts";

export const OPTIONS = { enforce: true, count: [] };

const REPLICAS = 3;
const TIMEOUT_MS = 10_000;

export interface Asked {
  readonly object: any;
  readonly oldObject?: any;
  readonly dryRun?: boolean;
}

/** The replicas that serve the hook, as the API server sees them under `failurePolicy: Fail`. */
export class Webhook {
  readonly #scene: Scene;
  readonly #installation: Installation;
  readonly #admission: any;
  readonly #skewMs: number;
  readonly #replicas: { process: Process; reviewer: Reviewer }[] = [];

  constructor(scene: Scene, installation: Installation, definition: any, skewMs: number) {
    this.#scene = scene;
    this.#installation = installation;
    this.#skewMs = skewMs;
    const hooks = hooksOf(definition, OPTIONS, "apply");
    this.#admission = { hooks, failurePolicy: "Fail", exemptNamespaces: [] };
  }

  /** Calls back once, with undefined if the request is admitted. */
  ask({ object, oldObject, dryRun }: Asked, answer: (refusal: string | undefined) => void): void {
    const request = {
      uid: "call",
      resource: { group: "", version: "v1", resource: "pods" },
      subResource: oldObject && "resize",
      operation: oldObject ? "UPDATE" : "CREATE",
      namespace: object.metadata.namespace,
      userInfo: {},
      object,
      oldObject,
      dryRun,
    };
    const body = JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
    let isOpen = true;
    const end = (refusal: string | undefined) => {
      if (isOpen) answer(refusal);
      isOpen = false;
      cancel();
    };
    const cancel = this.#scene.world.after(TIMEOUT_MS, () => end("no answer"));
    const { process, reviewer } = this.#replica();
    void process
      .hop()
      .then(() => reviewer.answer({ path: "/validate/pods.cluster-quota", body }))
      .then(async (reply) => {
        await process.hop();
        const { response } = JSON.parse(reply.body);
        end(response.allowed ? undefined : response.status.message);
      });
  }

  #replica() {
    const at = this.#scene.world.between(0, REPLICAS - 1);
    if (!this.#replicas[at]?.process.alive) {
      const { process, engine } = this.#installation.startProcess("admission", this.#skewMs);
      const settings = { ...engine.settings, admission: this.#admission };
      this.#replicas[at] = { process, reviewer: new Reviewer({ ...engine, settings }) };
    }
    return this.#replicas[at]!;
  }
}
