import { PersistentVolumeClaim } from "../../../api/index.ts";
import type { Evaluator } from "./evaluator.ts";
import { matchesClass } from "./scopes.ts";
import { ONE, raiseUsage, readUsage, roundUp, type Usage, ZERO } from "./usage.ts";

const CLAIMS = "persistentvolumeclaims";
const STORAGE = "requests.storage";
const OF_CLASS = ".storageclass.storage.k8s.io/";

function measures(name: string): boolean {
  return name === STORAGE || name.endsWith(OF_CLASS + STORAGE) || name.endsWith(OF_CLASS + CLAIMS);
}

function usage({ metadata, spec, status }: PersistentVolumeClaim): Usage {
  const usage = raiseUsage(readUsage(spec?.resources?.requests), readUsage(status?.allocatedResources));
  const storage = roundUp(usage.get("storage") ?? ZERO);
  const charged: Usage = new Map([[STORAGE, storage]]);
  const className =
    metadata.annotations?.["volume.beta.kubernetes.io/storage-class"] ?? spec?.storageClassName;
  if (className) charged.set(className + OF_CLASS + STORAGE, storage).set(className + OF_CLASS + CLAIMS, ONE);
  return charged;
}

function attributesClasses({ spec, status }: PersistentVolumeClaim): string[] {
  const names = [
    spec?.volumeAttributesClassName,
    status?.currentVolumeAttributesClassName,
    status?.modifyVolumeStatus?.targetVolumeAttributesClassName,
  ];
  return [...new Set(names.flatMap((name) => name || []))].sort();
}

export const volumeClaims: Evaluator<PersistentVolumeClaim, string[]> = {
  resource: PersistentVolumeClaim,
  counts: [CLAIMS, `count/${CLAIMS}`],
  body: { measures, usage },
  checksUpdate: () => true,
  scopes: {
    traitsOf: attributesClasses,
    matches: (classes, scope) => scope.scopeName === "VolumeAttributesClass" && matchesClass(scope, classes),
  },
};
