import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import { messageOf } from "../../base/errors.ts";
import type { EachOptions } from "../../ops/fleet/each.ts";
import { isTerminal } from "../../telemetry/colors.ts";
import { type CommonFlags, EXIT, examples, flagsOf, shutdownSignal } from "../common.ts";
import { acrossFleet, type Opened, withInstallation } from "../installation.ts";
import { addFleetFlags, type FleetFlags } from "../target.ts";
import { dim, notice, printJson, printLines, red, type Text } from "../terminal/output.ts";

type StatusFlags = CommonFlags & FleetFlags & { readonly watch?: boolean };

/** A larger fleet is read less often, since each refresh reads every cluster's checkpoints. */
const CLUSTERS_FOR_EACH_REFRESH = 25;

interface View {
  readonly json: { readonly at: number };
  readonly lines: Text[];
  readonly ok: boolean;
  readonly clusters: number;
}

async function readView({ whole, coversFleet, members }: Opened, options: EachOptions): Promise<View> {
  if (whole.settings.fleet === undefined) {
    const [{ readStatus }, { statusLines }] = await Promise.all([
      import("../../ops/status/status.ts"),
      import("../terminal/views/status.ts"),
    ]);
    const status = await readStatus(whole);
    return { json: status, lines: statusLines(status), ok: true, clusters: 1 };
  }
  const [{ readFleetStatus, isServed }, { fleetStatusLines, memberStatusLines }] = await Promise.all([
    import("../../ops/fleet/status.ts"),
    import("../terminal/views/fleet-status.ts"),
  ]);
  // Listed at each refresh, since discovery adds and removes clusters.
  const status = await readFleetStatus(whole, await members(), options);
  const { clusters } = status;
  if (coversFleet)
    return { json: status, lines: fleetStatusLines(status), ok: status.ok, clusters: clusters.length };
  const narrowed = { ...status, ok: clusters.every(isServed) };
  return { json: narrowed, lines: memberStatusLines(status), ok: narrowed.ok, clusters: 1 };
}

async function watch(opened: Opened, flags: StatusFlags): Promise<void> {
  const { LiveScreen } = await import("../terminal/screen.ts");
  // A mistyped name is not worth watching.
  if (flags.cluster !== undefined) await opened.members();
  const signal = shutdownSignal();
  let readerLeft = false;
  process.stdout.once("error", () => {
    readerLeft = true;
  });
  const screen = flags.output === "text" && isTerminal(process.stdout) ? new LiveScreen() : undefined;
  let view: View | undefined;
  screen?.show([dim("Reading the store")]);
  while (!signal.aborted && !readerLeft) {
    try {
      view = await readView(opened, { timeoutMs: flags.clusterTimeout });
      if (screen) screen.show(view.lines);
      else if (flags.output === "json") printJson(view.json, { compact: true });
      else printLines([dim(`--- ${new Date(view.json.at).toISOString()}`), ...view.lines]);
    } catch (error) {
      // An outage is when the next refresh is most wanted.
      if (screen) screen.show([[red("Not up to date: "), messageOf(error)], "", ...(view?.lines ?? [])]);
      else notice(red("error: "), messageOf(error));
    }
    const slower = Math.ceil((view?.clusters || 1) / CLUSTERS_FOR_EACH_REFRESH);
    await delay(opened.runtime.statusRefreshMs * slower, undefined, { signal }).catch(() => {});
  }
  screen?.close();
}

function showStatus(command: Command): Promise<void> {
  const flags = flagsOf<StatusFlags>(command);
  return withInstallation(flags, async (opened) => {
    if (flags.watch) return watch(opened, flags);
    const { json, lines, ok } = await acrossFleet("Reading the store", flags, (options) =>
      readView(opened, options),
    );
    if (flags.output === "json") printJson(json);
    else printLines(lines);
    if (!ok) process.exitCode = EXIT.failure;
  });
}

export function register(program: Command): void {
  addFleetFlags(program.command("status"))
    .summary("show shards, watches, backlog and failures")
    .description(
      "Show each shard's objects, backlog, failures and dead letters, and each watch's health. It needs no API server.",
    )
    .option("-w, --watch", "keep it up to date; with -o json, print one line for each refresh")
    .addHelpText(
      "after",
      examples(
        ["shardloop status", 'Beside "shardloop run", in the same directory'],
        ["shardloop status --aws --stage prod --watch", "Follow a deployed stack"],
        ["shardloop status --cluster eu", "One cluster of a fleet, in full"],
      ),
    )
    .action((_, command) => showStatus(command));
}
