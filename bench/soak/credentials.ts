import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Secret } from "../../src/api/index.ts";
import type { ControlPlane } from "../../src/testing/control-plane.ts";

const [NAMESPACE, ACCOUNT] = ["default", "soak"];

/** A kubeconfig with a token file. `rotate` replaces the token and revokes the one before. */
export async function rotatingCredentials(plane: ControlPlane, server: string) {
  const account = { kind: "ServiceAccount", name: ACCOUNT, namespace: NAMESPACE };
  const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" };
  await plane.apply([
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: ACCOUNT, namespace: NAMESPACE } },
    {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRoleBinding",
      metadata: { name: ACCOUNT },
      roleRef,
      subjects: [account],
    },
  ]);
  const [kubeconfig, tokenFile] = [
    join(plane.directory, "soak.kubeconfig"),
    join(plane.directory, "soak.token"),
  ];
  const cluster = { server, "certificate-authority-data": Buffer.from(plane.ca).toString("base64") };
  const config = {
    "current-context": ACCOUNT,
    clusters: [{ name: ACCOUNT, cluster }],
    users: [{ name: ACCOUNT, user: { tokenFile } }],
    contexts: [{ name: ACCOUNT, context: { cluster: ACCOUNT, user: ACCOUNT } }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));

  let issued = 0;
  async function rotate(): Promise<void> {
    const anchor = (n: number) => ({ name: `token-${n}`, namespace: NAMESPACE });
    await plane.cluster.create(Secret, { apiVersion: "v1", kind: "Secret", metadata: anchor(++issued) });
    const spec = { boundObjectRef: { apiVersion: "v1", kind: "Secret", name: anchor(issued).name } };
    const { status } = await plane.request<any>(
      "POST",
      `/api/v1/namespaces/${NAMESPACE}/serviceaccounts/${ACCOUNT}/token`,
      { spec },
    );
    writeFileSync(`${tokenFile}.new`, status.token);
    renameSync(`${tokenFile}.new`, tokenFile);
    if (issued > 1) await plane.cluster.delete(Secret, anchor(issued - 1));
  }
  await rotate();
  return { kubeconfig, rotate };
}
