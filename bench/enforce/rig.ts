import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import type { ControlPlane } from "../../src/testing/control-plane.ts";
import { freePort } from "../../src/testing/servers.ts";
import { BIN, projectWith, type Shardloop, startShardloop } from "../support.ts";

const HOST = "127.0.0.1";

/** As a Service does, it gives each new connection to the next replica. */
async function startBalancer(ports: readonly number[]) {
  let turn = 0;
  const server = createServer({ noDelay: true }, (caller) => {
    const replica = connect({ host: HOST, port: ports[turn++ % ports.length]!, noDelay: true });
    pipeline(caller, replica, caller, () => {});
  });
  await once(server.listen(0, HOST), "listening");
  return { port: (server.address() as AddressInfo).port, server };
}

export interface Setup {
  /** Three replicas share this PostgreSQL. Default: one process on its own store. */
  readonly storeUrl?: string;
  /** The source of a policy, to serve in place of `cluster-quota: { enforce: true }`. */
  readonly policy?: string;
}

/** Serves admission from the built command for as long as `work` takes. */
export async function withAdmission<T>(
  plane: ControlPlane,
  { storeUrl, policy }: Setup,
  work: (processes: Shardloop[]) => Promise<T>,
): Promise<T> {
  const ports = await Promise.all(Array.from({ length: storeUrl ? 3 : 1 }, () => freePort()));
  const balancer = storeUrl ? await startBalancer(ports) : undefined;
  const project = projectWith(
    plane,
    {
      cluster: { name: "bench" },
      admission: { url: `https://${HOST}:${balancer?.port ?? ports[0]}`, failurePolicy: "Fail" },
      handlers: policy ? { "./policy.ts": {} } : { "cluster-quota": { enforce: true } },
    },
    policy ? { "policy.ts": policy } : {},
  );
  await plane.apply(
    execFileSync(process.execPath, [BIN, "manifests", "--quota-crd"], { cwd: project, encoding: "utf8" }),
  );
  const serving: Promise<void>[] = [];
  const processes = ports.map((port) => {
    let onServing = () => {};
    serving.push(new Promise((resolve) => (onServing = resolve)));
    const flags = [
      `--admission-addr=${HOST}:${port}`,
      "--admission-drain=0s",
      ...(storeUrl ? ["--store", storeUrl] : []),
    ];
    return startShardloop(
      project,
      plane.kubeconfig,
      (line) => line.includes("admission is ready") && onServing(),
      flags,
    );
  });
  try {
    await Promise.all(processes.map(({ ready }) => ready));
    await Promise.all(serving);
    return await work(processes);
  } finally {
    await Promise.all(processes.map((one) => one.stop()));
    balancer?.server.close();
  }
}
