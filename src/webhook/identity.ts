import { createPrivateKey, type X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { messageOf, UsageError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { certificatesIn, expiryOf, isFor, isTrusted } from "./ca-bundle.ts";
import type { KeyPair } from "./listener.ts";

/** What a replica serves with. */
export interface Identity extends KeyPair {
  /** What a `caBundle` needs to verify it. */
  readonly trust: readonly X509Certificate[];
  readonly expiresAt: number;
  /** Other replicas may have the same `trust`, so it stays in the `caBundle` when this one stops. */
  readonly isShared: boolean;
}

/** Gives the identity that it was given, until there is a newer one. */
export type IdentitySource = (last?: Identity) => Promise<Identity>;

/** Certificates of this process's own, renewed when a third of their life is left. The key never leaves its memory. */
export function selfSigned(
  hosts: readonly string[],
  { lifetimeMs, now: readClock = Date.now }: { lifetimeMs?: number; now?: () => number } = {},
): IdentitySource {
  let renewAt = Number.NEGATIVE_INFINITY;
  return async (last) => {
    const now = readClock();
    if (last !== undefined && now < renewAt) return last;
    const { makeCertificate } = await import("./certificate.ts");
    const pair = await makeCertificate(hosts, { now, lifetimeMs });
    const trust = certificatesIn(pair.cert);
    const expiresAt = Math.min(...trust.map(expiryOf));
    renewAt = expiresAt - (expiresAt - now) / 3;
    return { ...pair, trust, expiresAt, isShared: false };
  };
}

function check({ cert, key }: KeyPair, ca: string, hosts: readonly string[]): Identity {
  const chain = certificatesIn(cert);
  const [leaf] = chain;
  if (leaf === undefined) throw new Error("tls.crt holds no PEM certificate");
  if (!key.includes("PRIVATE KEY-----")) throw new Error("tls.key holds no PEM key");
  if (!leaf.checkPrivateKey(createPrivateKey(key))) throw new Error("tls.key is not the key of tls.crt");
  const missing = hosts.find((host) => !isFor(leaf, host));
  if (missing !== undefined) throw new Error(`tls.crt is not for ${missing}, which the API server calls`);
  const trust = ca.trim() === "" ? [leaf] : certificatesIn(ca);
  if (!isTrusted(chain, trust)) throw new Error("no authority in ca.crt signed tls.crt");
  // The file may hold the key too, and `cert` is shown to callers.
  const pair = { cert: chain.join(""), key };
  createSecureContext(pair);
  return { ...pair, trust, expiresAt: expiryOf(leaf), isShared: true };
}

/** The files of a mounted TLS Secret: `tls.crt`, `tls.key` and, if it is there, `ca.crt`. */
export function fromFiles(directory: string, hosts: readonly string[]): IdentitySource {
  const read = (name: string): Promise<string> => readFile(join(directory, name), "utf8");
  let lastRead: string | undefined;
  return async (last) => {
    try {
      const authority = read("ca.crt").catch((error: unknown) => {
        if (isRecord(error) && error.code === "ENOENT") return "";
        throw error;
      });
      const [cert, key, ca] = await Promise.all([read("tls.crt"), read("tls.key"), authority]);
      if (last !== undefined && cert + key + ca === lastRead) return last;
      const identity = check({ cert, key }, ca, hosts);
      lastRead = cert + key + ca;
      return identity;
    } catch (error) {
      throw new UsageError(
        "ADMISSION_CERTIFICATE",
        `The certificate in ${directory} cannot be used: ${messageOf(error)}. ` +
          "Correct its files, or leave out --admission-cert-dir to have one made.",
      );
    }
  };
}

export async function readClientCa(file: string): Promise<string> {
  try {
    const authorities = certificatesIn(await readFile(file, "utf8"));
    if (authorities.length === 0) throw new Error("it holds no PEM certificate");
    return authorities.join("");
  } catch (error) {
    throw new UsageError(
      "ADMISSION_CLIENT_CA",
      `${file} cannot be used: ${messageOf(error)}. Give --admission-client-ca the authority that signed the API server's client certificate.`,
    );
  }
}
