import { envtestInstaller } from "./envtest.ts";
import type { Program } from "./find.ts";

const common = {
  toolset: { name: "kubernetes", conda: ["kubernetes-server=1.34.3", "etcd"] },
  directoryVariable: "KUBEBUILDER_ASSETS",
};

export const etcd: Program = { ...common, name: "etcd", lastResort: envtestInstaller };
export const kubeApiserver: Program = { ...common, name: "kube-apiserver", lastResort: envtestInstaller };

// The envtest archive has neither of these.
export const kubeControllerManager: Program = { ...common, name: "kube-controller-manager" };
export const kubeScheduler: Program = { ...common, name: "kube-scheduler" };
