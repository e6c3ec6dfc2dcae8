import type { Feature } from "../handlers.ts";
import { badResults, hanging } from "./broken-handler.ts";
import { children } from "./children.ts";
import { concerns } from "./concerns.ts";
import { conditions } from "./conditions.ts";
import { copies } from "./copies.ts";
import { creating } from "./create.ts";
import { deletions } from "./deletions.ts";
import { discovery } from "./discovery.ts";
import { dryRun } from "./dry-run.ts";
import { effects } from "./effects.ts";
import { evidence } from "./evidence.ts";
import { finalizer } from "./finalizer.ts";
import { firstLook } from "./first-look.ts";
import { hotLoop } from "./hot-loop.ts";
import { outsideEvents } from "./outside-events.ts";
import { parts } from "./parts.ts";
import { polling } from "./polling.ts";
import { references } from "./references.ts";
import { retains } from "./retains.ts";
import { sharedLists } from "./shared-lists.ts";
import { slots } from "./slots.ts";
import { status } from "./status.ts";
import { whenLeftOut } from "./when-left-out.ts";

export const features: Feature[] = [
  badResults,
  children,
  concerns,
  conditions,
  copies,
  creating,
  deletions,
  discovery,
  dryRun,
  effects,
  evidence,
  finalizer,
  firstLook,
  hanging,
  hotLoop,
  outsideEvents,
  parts,
  polling,
  references,
  retains,
  sharedLists,
  slots,
  status,
  whenLeftOut,
];
