import type { Fault } from "../scene.ts";
import { clockSkew, clockStep } from "./clocks.ts";
import { changingKinds, compaction, restore } from "./cluster.ts";
import { newCode, observeMode, slowRate, smallBudget } from "./deploys.ts";
import { handlerLimits } from "./handler-limits.ts";
import { newerRecords } from "./newer-records.ts";
import { pauseAnnotation, pauseCommand } from "./pauses.ts";
import { processFaults } from "./processes.ts";
import { retryAfter } from "./retry-after.ts";
import { rollingUpdate } from "./rolling-update.ts";
import { smokeTest } from "./smoke-test.ts";
import { webhook } from "./webhook.ts";

export const faults: Fault[] = [
  ...processFaults,
  changingKinds,
  clockSkew,
  clockStep,
  compaction,
  handlerLimits,
  newCode,
  newerRecords,
  observeMode,
  pauseAnnotation,
  pauseCommand,
  restore,
  retryAfter,
  rollingUpdate,
  slowRate,
  smallBudget,
  smokeTest,
  webhook,
];
