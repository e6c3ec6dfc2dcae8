import { Pod } from "../../../api/kinds.ts";
import { messageOf } from "../../../base/errors.ts";
import type { Chapter, Stage } from "../chapter.ts";

const namespace = "payments";

async function play({ cluster, repair, say }: Stage): Promise<void> {
  const create = (name: string, image: string): Promise<unknown> =>
    cluster.create(Pod, {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { namespace, name },
      spec: { containers: [{ name: "main", image }] },
    });

  say("examples/handlers/registry/handler.ts allows only registry.example.com in the namespace payments.");
  await repair({
    change: "Create Pod payments/api with the image registry.example.com/api:1",
    make: () => create("api", "registry.example.com/api:1"),
    outcome: "it is admitted, with the policy's label",
    async done() {
      const pod = await cluster.get(Pod, { namespace, name: "api" });
      return pod?.metadata.labels?.["example.com/registry-checked"] === "yes";
    },
  });
  const refusal = "nginx:1.29 is not from registry.example.com";
  let answer = "";
  await repair({
    change: "Create Pod payments/proxy with the image nginx:1.29",
    async make() {
      answer = await create("proxy", "nginx:1.29").then(() => "admitted", messageOf);
    },
    outcome: `it is refused: ${refusal}`,
    done: async () => answer.includes(refusal),
  });
}

export const chapter: Chapter = {
  handler: "registry",
  policy: "handlers/registry/handler.ts",
  title: "Refuse a request with a policy of your own",
  async prepare(stage) {
    await stage.load("handlers/registry/namespace.yaml");
    return { options: { allowed: ["registry.example.com"] }, play: () => play(stage) };
  },
};
