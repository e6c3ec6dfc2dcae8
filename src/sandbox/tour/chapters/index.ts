import type { Chapter } from "../chapter.ts";
import { chapter as clusterQuota } from "./cluster-quota.ts";
import { chapter as flinkStatus } from "./flink-status.ts";
import { chapter as hpaCleanup } from "./hpa-cleanup.ts";
import { chapter as placement } from "./placement.ts";
import { chapter as registry } from "./registry.ts";
import { chapter as resourceQuota } from "./resource-quota.ts";

/** In the order that they are played. */
export const CHAPTERS: readonly Chapter[] = [
  hpaCleanup,
  resourceQuota,
  clusterQuota,
  flinkStatus,
  placement,
  registry,
];
