export interface Partition {
  /** As in an ARN. */
  readonly name: string;
  readonly domain: string;
}

/** By how a region's name starts. */
const PARTITIONS: Readonly<Record<string, Partition>> = {
  "cn-": { name: "aws-cn", domain: "amazonaws.com.cn" },
  "eusc-": { name: "aws-eusc", domain: "amazonaws.eu" },
  "us-gov-": { name: "aws-us-gov", domain: "amazonaws.com" },
  "us-iso-": { name: "aws-iso", domain: "c2s.ic.gov" },
  "us-isob-": { name: "aws-iso-b", domain: "sc2s.sgov.gov" },
  "eu-isoe-": { name: "aws-iso-e", domain: "cloud.adc-e.uk" },
  "us-isof-": { name: "aws-iso-f", domain: "csp.hci.ic.gov" },
};

export function partitionOf(region: string): Partition {
  const found = Object.entries(PARTITIONS).find(([start]) => region.startsWith(start));
  return found?.[1] ?? { name: "aws", domain: "amazonaws.com" };
}
