import type { Check } from "../../../ops/doctor/checks.ts";
import type { FunctionKind } from "../names.ts";
import { configFingerprint, type Host } from "./host.ts";

export interface SelfCheck {
  /** The fingerprint of the deployed config. */
  readonly config: string;
  readonly checks: readonly Check[];
}

/** The answer to a doctor event. The checks stay out of the cold start. */
export async function selfCheck(host: Host, kind: FunctionKind, deadline: number): Promise<SelfCheck> {
  const { checkFromInside } = await import("../doctor/self-check.ts");
  return {
    config: configFingerprint(host.engine.settings),
    checks: await checkFromInside(host, kind, deadline),
  };
}
