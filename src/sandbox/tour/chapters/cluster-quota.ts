import { CoreEvent } from "../../../api/declarations.ts";
import { Namespace, Pod } from "../../../api/kinds.ts";
import { messageOf } from "../../../base/errors.ts";
import { ClusterResourceQuota } from "../../../handlers/quota/cluster/index.ts";
import type { Chapter, Stage } from "../chapter.ts";

const name = "team-maps";

async function play({ cluster, repair, say, until }: Stage): Promise<void> {
  const usesCpu = (amount: string) => async (): Promise<boolean> => {
    const quota = await cluster.get(ClusterResourceQuota, { name });
    return (quota as ClusterResourceQuota | undefined)?.status?.total.used?.["requests.cpu"] === amount;
  };
  const warning = async (): Promise<string | undefined> => {
    const { items } = await cluster.list(CoreEvent, { fieldSelector: `involvedObject.name=${name}` });
    return (items[0] as { message?: string } | undefined)?.message;
  };

  await until(`the first count of ClusterResourceQuota ${name}`, usesCpu("1500m"));
  say(
    `ClusterResourceQuota ${name} (shard2) gives the namespaces labelled team=maps 2 CPUs. They use 1500m.`,
  );

  await repair({
    change: "Label Namespace maps-lab with team=maps",
    make: () => cluster.patch(Namespace, { name: "maps-lab" }, { metadata: { labels: { team: "maps" } } }),
    outcome: "it joins the quota, and the total rises to 2500m",
    done: usesCpu("2500m"),
  });
  await until(`a Warning on ClusterResourceQuota ${name}`, async () => (await warning()) !== undefined);
  say(`Event: ${await warning()}`);

  await repair({
    change: "Delete Pod maps-lab/experiment",
    make: () => cluster.delete(Pod, { namespace: "maps-lab", name: "experiment" }),
    outcome: "that namespace alone is counted again, and the total is back at 1500m",
    done: usesCpu("1500m"),
  });
}

async function refuseOnePod({ cluster, repair }: Stage): Promise<void> {
  const resources = { requests: { cpu: "1", memory: "1Gi" } };
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { namespace: "maps-lab", name: "retry" },
    spec: { containers: [{ name: "app", image: "example.invalid/tiles:2", resources }] },
  };
  const refusal = `exceeded quota: ${name}, requested: requests.cpu=1, used: requests.cpu=1500m, limited: requests.cpu=2`;
  let answer = "";
  await repair({
    change: "Create Pod maps-lab/retry, which asks for 1 CPU",
    async make() {
      answer = await cluster.create(Pod, pod).then(() => "admitted", messageOf);
    },
    outcome: `it is refused: ${refusal}`,
    done: async () => answer.includes(refusal),
  });
}

export const chapter: Chapter = {
  handler: "cluster-quota",
  title: "Add up one quota over many namespaces",
  async prepare(stage) {
    await stage.load("crds/clusterresourcequotas.yaml");
    await stage.load("cluster-quota/team.yaml");
    return {
      options: stage.servesAdmission ? { enforce: true } : {},
      async play() {
        await play(stage);
        if (stage.servesAdmission) await refuseOnePod(stage);
      },
    };
  },
};
