import { describeObject } from "../../../events/request.ts";
import type { Kind } from "../../api/kind.ts";
import { messageOf } from "../../base/errors.ts";
import { crdDifferences } from "../../config/crd/differences.ts";
import { crdsOf, type KindCrd } from "../../config/crd/generate.ts";
import { kindsServed } from "../../config/crd/kinds-served.ts";
import { prunedFields } from "../../config/crd/pruning.ts";
import { CRDS, type Crd } from "../../config/crd/schema.ts";
import { checkCluster, refTo, type Settings, type Store } from "../../engine/index.ts";
import { type Cluster, listPages } from "../../kube/cluster.ts";
import { hasStatus } from "../../kube/errors.ts";
import { resourceName } from "../../kube/objects.ts";
import { attempt, type Check, sample } from "./checks.ts";
import { shortNameClashes } from "./short-names.ts";

type Finding = Omit<Check, "name">;

const APPLY = 'Apply the output of "shardloop manifests".';

/** Every namespace counts, since a CRD prunes objects that the config leaves out too. */
async function checkPruning(cluster: Cluster, kind: Kind, installed: Crd, ours: Crd): Promise<Finding[]> {
  const stored =
    installed.spec.versions.find(({ storage, served }) => storage && served)?.name ?? kind.version;
  const { versions } = ours.spec;
  const next = versions.find(({ name }) => name === stored) ?? versions.find(({ storage }) => storage);
  const schema = next?.schema?.openAPIV3Schema;
  if (schema === undefined) return [];
  const fields = new Set<string>();
  const holders: string[] = [];
  try {
    for await (const { items } of listPages(cluster, { ...kind, version: stored })) {
      for (const object of items) {
        const lost = prunedFields(object, schema);
        for (const field of lost) fields.add(field);
        if (lost.length > 0) holders.push(describeObject(refTo(kind, object.metadata)));
      }
    }
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    const detail = `Applying ours may prune stored fields. This user may not list ${resourceName(kind)} in every namespace, to find out`;
    return [{ status: "warning", detail, remedy: "Run doctor as a user who may, before you apply it." }];
  }
  if (holders.length === 0) return [];
  return [
    {
      status: "warning",
      detail: `Applying ours would prune ${sample([...fields])} from ${sample(holders)}`,
      remedy: "Add those fields to the schema before you apply it, unless their data may be lost.",
    },
  ];
}

async function compare(cluster: Cluster, kind: Kind, { manifest: ours }: KindCrd): Promise<Finding[]> {
  let installed: Crd | undefined;
  try {
    installed = (await cluster.get(CRDS, { name: resourceName(kind) })) as Crd | undefined;
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    const detail =
      "Not compared with the installed one: this user may not read CRDs, and shardloop does not need to";
    return [{ status: "ok", detail }];
  }
  if (installed === undefined) return [{ status: "warning", detail: "It is not installed", remedy: APPLY }];
  const differences = crdDifferences(installed, ours);
  if (differences.length === 0) return [{ status: "ok", detail: "The installed one is the same as ours" }];
  const pruning = await checkPruning(cluster, kind, installed, ours);
  const detail = `The installed one differs from ours: ${differences.join("; ")}`;
  return [{ status: "warning", detail, ...(pruning.length === 0 && { remedy: APPLY }) }, ...pruning];
}

/** For an engine that runs elsewhere, and may not read CRDs. It connects only if there is one to compare. */
export function checkCrdsAsCaller(
  settings: Settings,
  store: Store,
  connect: () => Promise<Cluster>,
): Promise<Check[]> {
  return attempt("CRDs", async () => {
    if (crdsOf(kindsServed(settings)).length === 0) return [];
    let cluster: Cluster | undefined;
    try {
      cluster = await connect();
      await checkCluster({ store, cluster });
      return await checkCrds(settings, cluster);
    } catch (error) {
      const remedy = "Run doctor with a kubeconfig for the installation's cluster.";
      return { name: "CRDs", status: "warning", detail: `Not compared: ${messageOf(error)}`, remedy };
    } finally {
      await cluster?.close();
    }
  });
}

/** Compares each CRD that `manifests` would print with the one in the cluster. It never rejects. */
export function checkCrds(settings: Settings, cluster: Cluster): Promise<Check[]> {
  return attempt("CRDs", async () => {
    const checks = crdsOf(kindsServed(settings)).map((crd) => {
      const name = `${crd.kind.kind} CRD`;
      return attempt(name, async () =>
        [
          ...crd.warnings.map((detail): Finding => ({ status: "warning", detail })),
          ...shortNameClashes(crd.manifest).map(
            (detail): Finding => ({ status: "warning", detail, remedy: "Choose another in shortNames." }),
          ),
          ...(await compare(cluster, crd.kind, crd)),
        ].map((finding) => ({ name, ...finding })),
      );
    });
    return (await Promise.all(checks)).flat();
  });
}
