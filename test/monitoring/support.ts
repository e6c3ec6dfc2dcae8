import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { parse } from "yaml";
import type { Program } from "../../src/testing/programs/find.ts";
import { projectRoot } from "../support/cli.ts";

export const RULES_FILE = join(projectRoot, "monitoring", "prometheus-rules.yaml");
export const alerts: any[] = parse(readFileSync(RULES_FILE, "utf8")).groups.flatMap(
  ({ rules }: any) => rules,
);
export const dashboard = JSON.parse(
  readFileSync(join(projectRoot, "monitoring", "grafana-dashboard.json"), "utf8"),
);

const common = {
  toolset: { name: "prometheus", conda: ["prometheus=2.34.0"] },
  probe: { args: ["--version"], prints: /version [23]\./ },
};

export const prometheus: Program = { ...common, name: "prometheus" };

/** conda-forge's package lacks it. Debian has it in a package of its own, or before that in Prometheus'. */
export const promtool: Program = {
  ...common,
  name: "promtool",
  lastResort: () => ({
    description: "promtool from the system's apt sources",
    recipe: "apt",
    async install(cwd) {
      const run = (file: string, ...args: string[]) => promisify(execFile)(file, args, { cwd });
      mkdirSync(join(cwd, "bin"), { recursive: true });
      await run("apt-get", "download", "promtool").catch(() => run("apt-get", "download", "prometheus"));
      await run("dpkg-deb", "--extract", readdirSync(cwd).find((name) => name.endsWith(".deb"))!, ".");
      symlinkSync("../usr/bin/promtool", join(cwd, "bin", "promtool"));
    },
  }),
};
