import type { Runner } from "./runner.ts";

/** Only the chosen runner is loaded, so the plain tour needs no AWS SDK. */
export async function chooseRunner({
  aws,
  fleet,
}: {
  readonly aws?: boolean;
  readonly fleet?: boolean;
}): Promise<Runner> {
  if (fleet) return (await import("./fleet.ts")).fleetRunner;
  return aws ? (await import("./aws.ts")).awsRunner : (await import("./local.ts")).localRunner;
}
