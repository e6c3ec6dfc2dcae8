import type { Chapter } from "../chapter.ts";
import { chapter as flinkStatus } from "./flink-status.ts";
import { chapter as hpaCleanup } from "./hpa-cleanup.ts";
import { chapter as placement } from "./placement.ts";

/** In the order that they are played. */
export const CHAPTERS: readonly Chapter[] = [hpaCleanup, flinkStatus, placement];
