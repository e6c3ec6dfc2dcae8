import { type Connector, Fleet, type FleetEngineParts } from "../../../engine/index.ts";
import type { Setup } from "../../../ops/runtime.ts";
import { connectorFor, type KubeconfigFlags } from "../../connect.ts";
import type { EventBus } from "../event-bus.ts";
import { connectInSecret } from "./connect.ts";
import { forwardFleet } from "./forwarders.ts";

/** As `run` does, except that without --kubeconfig it finds a context where the functions do. */
function connectorOf(flags: KubeconfigFlags, setup: Setup): Connector {
  const asRun = connectorFor(flags, setup);
  const secret = flags.kubeconfig === undefined ? setup.config.aws.kubeconfigSecret : undefined;
  return (entry) => (secret && entry?.context ? connectInSecret(secret, entry.context) : asRun(entry));
}

/** `shardloop forward` for a fleet. Each cluster's lease goes to one of the replicas, and the others stand by for it. */
export function forwardAsReplica(
  flags: KubeconfigFlags,
  setup: Setup,
  { events, ...parts }: Omit<FleetEngineParts, "connect"> & { readonly events: EventBus },
  stop: AbortSignal,
): Promise<void> {
  const fleet = new Fleet({ ...parts, connect: connectorOf(flags, setup) });
  return forwardFleet(fleet, events, { takeOver: "when-free" }, stop);
}
