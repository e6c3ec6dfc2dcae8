import { findProgram } from "../../src/testing/programs/find.ts";
import { etcd, kubeApiserver, kubeControllerManager } from "../../src/testing/programs/kubernetes.ts";

/** Installs what is missing before any test's deadline starts. */
export default async function setup() {
  for (const program of [etcd, kubeApiserver, kubeControllerManager]) await findProgram(program);
}
