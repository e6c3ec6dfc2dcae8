import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Installation, loadInstallation } from "../../infra/installation.ts";
import type { StackTarget } from "../../src/config/aws.ts";

export const archiver = join(import.meta.dirname, "fixtures", "archiver.ts");

export const KEY = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab";
export const BOUNDARY = "arn:aws:iam::111122223333:policy/boundary";
export const OIDC = "arn:aws:iam::111122223333:oidc-provider/oidc.eks.eu-west-1.amazonaws.com/id/ABC";
export const VPC = { subnetIds: ["subnet-0123456789abcdef0"], securityGroupIds: ["sg-0123456789abcdef0"] };

const directories: string[] = [];

export function newDirectory(): string {
  directories.push(mkdtempSync(join(tmpdir(), "shardloop-infra-")));
  return directories.at(-1)!;
}

export function removeDirectories(): void {
  for (const directory of directories.splice(0)) rmSync(directory, { recursive: true, force: true });
}

/** Cluster `prod` with hpa-cleanup, unless the given keys say otherwise. */
export function writeConfig(config: object = {}, directory = newDirectory()): string {
  const path = join(directory, "shardloop.yaml");
  writeFileSync(
    path,
    JSON.stringify({ cluster: { name: "prod" }, handlers: { "hpa-cleanup": {} }, ...config }),
  );
  return path;
}

export function install(config: object = {}, flags: Partial<StackTarget> = {}): Promise<Installation> {
  return loadInstallation(writeConfig(config), { region: "eu-west-1", ...flags });
}

export function shardsNamed(...names: string[]): object[] {
  return names.map((name, index) => ({ name, selector: `shard=s${index}` }));
}

/** The properties of each resource of a type, by logical ID. */
export function ofType(template: any, type: string): Record<string, any> {
  const found = Object.entries<any>(template.Resources).filter(([, { Type }]) => Type === type);
  return Object.fromEntries(found.map(([id, { Properties }]) => [id, Properties]));
}
