import { Service } from "../../../api/index.ts";
import type { Evaluator } from "./evaluator.ts";
import { count, ONE, type Usage, ZERO } from "./usage.ts";

const NODE_PORTS = "services.nodeports";
const LOAD_BALANCERS = "services.loadbalancers";

function nodePorts({ spec }: Service): number {
  if (spec?.type !== "NodePort" && spec?.type !== "LoadBalancer") return 0;
  const onlyIfAsked = spec.type === "LoadBalancer" && spec.allocateLoadBalancerNodePorts === false;
  return (spec.ports ?? []).filter(({ nodePort }) => !onlyIfAsked || nodePort).length;
}

function usage(service: Service): Usage {
  return new Map([
    [NODE_PORTS, count(nodePorts(service))],
    [LOAD_BALANCERS, service.spec?.type === "LoadBalancer" ? ONE : ZERO],
  ]);
}

export const services: Evaluator<Service> = {
  resource: Service,
  counts: ["services", "count/services"],
  body: { measures: (name) => name === NODE_PORTS || name === LOAD_BALANCERS, usage },
  checksUpdate: () => true,
};
