import { gunzipSync } from "node:zlib";
import { Pod } from "../../src/api/index.ts";
import type { Call } from "../../test/support/fault-proxy.ts";
import { until } from "../support.ts";
import { type Rig, type Sample, SCHEDULED } from "./rig.ts";

export const LISTED_PODS = 150_000;

function isForPods({ path }: Call): boolean {
  return path === "/api/v1/pods";
}

/** One invocation of `forward` that lists copies of a real pod, which the proxy makes up page by page. */
export async function measureRelist({
  installation,
  plane,
  front,
  stack,
  meter,
  invoke,
}: Rig): Promise<Sample> {
  const { items, resourceVersion } = await plane.cluster.list(Pod, { limit: 1 });
  const metadata = { ...items[0]!.metadata, name: "NAME" };
  const [before, after] = JSON.stringify({ ...items[0], metadata }).split('"NAME"');
  front.reset();
  const injection = front.inject(
    (call) => isForPods(call) && !call.isWatch,
    (response, _pass, { query }) => {
      const [first, limit] = [Number(query.get("continue")), Number(query.get("limit"))];
      const pods = Array.from({ length: limit }, (_, n) => `${before}"pod-${first + n}"${after}`);
      const page = {
        resourceVersion,
        continue: first + limit < LISTED_PODS ? `${first + limit}` : undefined,
      };
      response.writeHead(200, { "content-type": "application/json" });
      response.end(
        `{"kind":"PodList","apiVersion":"v1","metadata":${JSON.stringify(page)},"items":[${pods}]}`,
      );
    },
  );
  const target = stack.function(installation.names.forward);
  await target.kill();
  const control = meter.partition("control");
  control.delete("forwarder");
  const invocation = invoke(target, SCHEDULED);
  const listed = until("the pods are listed", () =>
    front.calls.some((call) => isForPods(call) && call.isWatch),
  );
  await Promise.race([invocation, listed]);

  // Giving the lease to another ends the invocation, which then reports what it used.
  const { gzip, json, ...item } = control.get("forwarder")!;
  const lease = JSON.parse(json?.S ?? gunzipSync(Buffer.from(gzip!.B!, "base64")).toString());
  const taken = JSON.stringify({ ...lease, holder: "another", expiresAt: Date.now() + 60_000 });
  control.set("forwarder", { ...item, revision: { S: "another" }, json: { S: taken } });
  return { ...(await invocation), pages: injection.hits, podBytes: before!.length + after!.length };
}
