// Other people's programs. Get a path with `await findProgram(helm4)`.
import type { Program } from "../../src/testing/programs/find.ts";

/** Each has a directory of its own, since both Helms are called `helm`. */
function peer(name: string, conda: string, args: string[], prints: RegExp): Program {
  return { name, toolset: { name, conda: [conda] }, probe: { args, prints } };
}

export const helm3 = peer("helm", "kubernetes-helm=3.19.0", ["version", "--short"], /^v3\.19\./);
export const helm4 = peer("helm", "kubernetes-helm=4.2.0", ["version", "--short"], /^v4\.2\./);
export const kustomize = peer("kustomize", "kustomize=5.8.1", ["version"], /^v?5\.8\./);
/** One binary that holds every server of Argo CD. */
export const argocd = peer("argocd", "argocd-cli=3.4.3", ["version", "--client", "--short"], /v3\.4\./);
export const redis = peer("redis-server", "redis-server=8.8.0", ["--version"], /v=[78]\./);
export const kubectl = peer("kubectl", "kubernetes-client=1.34.3", ["version", "--client"], /v1\.34\./);
export { promtool } from "../monitoring/support.ts";
