import { generateKeyPairSync, randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";

export const ADMIN = "admin";

export interface Credentials {
  /** By user name. */
  readonly tokens: ReadonlyMap<string, string>;
  /** For the API server. */
  readonly flags: readonly string[];
}

/** Writes a token for the administrator and each user, and the key that signs ServiceAccount tokens. */
export function prepareCredentials(
  directory: string,
  users: Readonly<Record<string, readonly string[]>>,
): Credentials {
  const accounts = Object.entries({ ...users, [ADMIN]: ["system:masters"] }).map(([name, groups]) => ({
    name,
    groups,
    token: randomBytes(24).toString("hex"),
  }));
  const rows = accounts.map(({ token, name, groups }) =>
    [token, name, name, ...(groups.length > 0 ? [groups.join(",")] : [])]
      .map((field) => `"${field.replaceAll('"', '""')}"`)
      .join(","),
  );
  const tokenFile = join(directory, "tokens.csv");
  writeFileSync(tokenFile, `${rows.join("\n")}\n`);

  const keyFile = join(directory, "service-accounts.key");
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  writeFileSync(keyFile, privateKey.export({ type: "sec1", format: "pem" }));
  return {
    tokens: new Map(accounts.map(({ name, token }) => [name, token])),
    flags: [
      `--token-auth-file=${tokenFile}`,
      `--service-account-key-file=${keyFile}`,
      `--service-account-signing-key-file=${keyFile}`,
      "--service-account-issuer=https://kubernetes.default.svc",
    ],
  };
}

export function writeKubeconfig(
  directory: string,
  { server, ca, user, token }: Readonly<Record<"server" | "ca" | "user" | "token", string>>,
): string {
  const name = "shardloop-throwaway";
  const path = join(directory, `${encodeURIComponent(user)}.kubeconfig`);
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    clusters: [
      { name, cluster: { server, "certificate-authority-data": Buffer.from(ca).toString("base64") } },
    ],
    users: [{ name: user, user: { token } }],
    contexts: [{ name, context: { cluster: name, user } }],
  };
  writeFileSync(path, stringify(kubeconfig, { lineWidth: 0 }), { mode: 0o600 });
  return path;
}
