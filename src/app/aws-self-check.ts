import { checkCluster } from "../engine/records/identity.ts";
import type { Host } from "./aws-host.ts";

export async function checkFromInside(host: Host, _kind: string, _deadline: number): Promise<object[]> {
  await Promise.all([host.events.assertExists(), checkCluster(host.engine)]);
  return [{ name: "access", status: "ok", detail: "It reaches the bus, the table and the cluster" }];
}
