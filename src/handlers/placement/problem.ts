import { type KubeObject, type Note, warn } from "../../api/index.ts";

/** Why a workload is not placed. `reason` names the Event. */
export interface Problem {
  readonly reason: `Placement${string}`;
  readonly message: string;
}

export function report(workload: KubeObject, { reason, message }: Problem): Note {
  // A halt reaches beyond this workload.
  const halts = reason === "PlacementStuck" && { inStatus: true };
  return warn(workload, message, { event: { type: "Warning", reason, message }, ...halts });
}
