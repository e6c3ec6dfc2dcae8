import type { Action, Note } from "../../src/api/index.ts";
import {
  allow,
  defineHandler,
  defineKind,
  later,
  mapped,
  patchStatus,
  remove,
  subresource,
  z,
} from "../../src/api/index.ts";

export const SECTIONS = ["a", "b"];
export const GRACE_MS = 20_000;
export const POLL_MS = 40_000;
const ROLLOUT_MS = 4000;

const names = { group: "sim.test", version: "v1" };
export const Ledger = defineKind<any>({ ...names, kind: "Ledger", plural: "ledgers" });
export const Line = defineKind<any>({ ...names, kind: "Line", plural: "lines" });

export function linesOf(ledger: any, lines: any[]): any[] {
  return lines.filter(
    ({ metadata, spec }) =>
      metadata.namespace === ledger.metadata.namespace && spec.ledger === ledger.metadata.name,
  );
}

export function sumOf(lines: any[], section: string): number {
  return lines.reduce((sum, { spec }) => sum + (spec.section === section ? spec.amount : 0), 0);
}

/**
 * Uses every mechanism whose failure would leave something wrong for good: it sums only the sections
 * that are named as parts, ignores its own status, deletes void lines after a grace period, rolls
 * out a title under a slot, and polls.
 */
export const ledgers = defineHandler({
  name: "ledgers",
  state: z.record(z.string(), z.number()),
  for: Ledger,
  changesIn: (ledger) => ledger.spec,
  watches: [
    mapped(
      Line,
      ({ metadata, spec }) => [{ namespace: metadata.namespace, name: spec.ledger, parts: [spec.section] }],
      {
        changesIn: (line) => line.spec,
      },
    ),
  ],
  permissions: [allow(Line, "delete"), allow(subresource(Ledger, "status"), "patch")],
  slots: () => 1,
  async reconcile(ledger, { cluster, parts, state, now, slots }) {
    const lines = linesOf(ledger, await cluster.list(Line, { namespace: ledger.metadata.namespace }));
    const sums = Object.fromEntries((parts ?? SECTIONS).map((section) => [section, sumOf(lines, section)]));
    const actions: Action[] = [patchStatus(ledger, { sums, title: ledger.spec.title }, "add up")];
    const notes: Note[] = [];
    const voidSince: Record<string, number> = {};
    for (const line of lines.filter(({ spec }) => spec.void)) {
      const since = state?.[line.metadata.uid] ?? now;
      voidSince[line.metadata.uid] = since;
      if (now >= since + GRACE_MS) actions.push(remove(line, "void"));
      else notes.push(later(remove(line, "void"), since + GRACE_MS));
    }
    const retitled = ledger.status?.title !== undefined && ledger.status.title !== ledger.spec.title;
    const rolling = retitled || (slots.own !== undefined && now < slots.own.since + ROLLOUT_MS);
    const requeueAfter = rolling ? ROLLOUT_MS : ledger.spec.polled ? POLL_MS : undefined;
    return {
      actions,
      notes,
      state: voidSince,
      slot: rolling ? {} : undefined,
      requeueAfter,
      requeueParts: [],
    };
  },
});
