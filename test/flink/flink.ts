import { execFileSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { findProgram } from "../../src/testing/programs/find.ts";
import { freePort, type Server, ServerGroup } from "../../src/testing/servers.ts";

const LAUNCHER = "flink-classpath";

/** The package has jars but no start scripts, so the install adds a script that says where they are. */
async function addLauncher(directory: string): Promise<void> {
  const jar = readdirSync(directory, { recursive: true, encoding: "utf8" }).find((path) =>
    /flink-dist.*\.jar$/.test(path),
  );
  if (jar === undefined) throw new Error(`There is no flink-dist jar under ${directory}.`);
  await writeFile(
    join(directory, "bin", LAUNCHER),
    `#!/bin/sh\necho '${join(directory, dirname(jar))}/*'\n`,
    { mode: 0o755 },
  );
}

/** A real Flink session cluster on loopback, with no TaskManager yet. */
export async function startRealFlink() {
  const java = await findProgram({
    name: "java",
    toolset: { name: "java", conda: ["openjdk=17"] },
    probe: { args: ["-version"], prints: /version "17\./ },
  });
  const toolset = { name: "flink", conda: ["apache-flink-libraries=2.2.0"], afterConda: addLauncher };
  const classpath = execFileSync(await findProgram({ name: LAUNCHER, toolset }), { encoding: "utf8" }).trim();

  const group = new ServerGroup();
  const [restPort, rpcPort] = [await freePort(), await freePort()];
  const hosts = [
    "jobmanager.rpc.address",
    "jobmanager.bind-host",
    "rest.address",
    "rest.bind-address",
    "taskmanager.host",
    "taskmanager.bind-host",
  ];
  // Without the start scripts, nothing derives these from a total.
  const megabytes = {
    "task.heap.size": 128,
    "task.off-heap.size": 0,
    "framework.heap.size": 128,
    "framework.off-heap.size": 128,
    "managed.size": 64,
    "network.min": 64,
    "network.max": 64,
    "jvm-metaspace.size": 256,
    "jvm-overhead.min": 192,
    "jvm-overhead.max": 192,
  };
  const config = {
    ...Object.fromEntries(hosts.map((key) => [key, "127.0.0.1"])),
    ...Object.fromEntries(
      Object.entries(megabytes).map(([key, size]) => [`taskmanager.memory.${key}`, `${size}m`]),
    ),
    "rest.port": restPort,
    "jobmanager.rpc.port": rpcPort,
    "taskmanager.cpu.cores": 1,
    "taskmanager.numberOfTaskSlots": 2,
  };
  writeFileSync(join(group.directory, "config.yaml"), stringify(config));

  const jvm = [
    "-Xmx384m",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    `-Djava.io.tmpdir=${group.directory}`,
  ];
  const start = (name: string, main: string): Server =>
    group.start(name, java, [
      ...jvm,
      "-cp",
      classpath,
      `org.apache.flink.runtime.${main}`,
      "--configDir",
      group.directory,
    ]);
  const url = `http://127.0.0.1:${restPort}`;
  const jobManager = start("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint");
  await group.waitUntil("Flink", async () => (await fetch(`${url}/overview`)).ok);
  return {
    url,
    jobManager,
    startTaskManager: (name: string) => start(name, "taskexecutor.TaskManagerRunner"),
    stop: () => group.stop(),
  };
}
