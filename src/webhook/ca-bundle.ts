import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";

/** A replica that is killed leaves its certificate behind, and a configuration must still fit in etcd. */
const MOST_CERTIFICATES = 48;
/** A certificate in use moves to the front from here, so those that fall off the end are of replicas that are gone. */
const MOVE_FROM = 32;

const PEM = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** The readable certificates in PEM text. Anything else in it, such as a key, is left out. */
export function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(PEM) ?? []).flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

export function expiryOf(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

export function decodeBundle(caBundle: string | undefined): X509Certificate[] {
  return certificatesIn(Buffer.from(caBundle ?? "", "base64").toString());
}

export function encodeBundle(certificates: readonly (X509Certificate | string)[]): string {
  return Buffer.from(certificates.join("")).toString("base64");
}

export function includes(some: readonly X509Certificate[], { raw }: X509Certificate): boolean {
  return some.some((other) => other.raw.equals(raw));
}

/** Whether a server's chain leads to the bundle. Like the API server, it takes any certificate there as a root. */
export function isTrusted(chain: readonly X509Certificate[], bundle: readonly X509Certificate[]): boolean {
  return chain.some(
    (one) =>
      includes(bundle, one) || bundle.some((root) => one.checkIssued(root) && one.verify(root.publicKey)),
  );
}

export function isFor(certificate: X509Certificate, host: string): boolean {
  return (
    (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: "never" })) !== undefined
  );
}

export interface BundleChange {
  /** What this replica's certificate is verified by, now or after its next renewal. */
  readonly trust: readonly X509Certificate[];
  /** What it no longer needs. */
  readonly withdraw: readonly X509Certificate[];
}

/** The `caBundle` that one replica wants, or undefined if it has no need to write. It keeps the others' certificates. */
export function nextBundle(
  caBundle: string | undefined,
  { trust, withdraw }: BundleChange,
): string | undefined {
  const current = decodeBundle(caBundle);
  const front = current.slice(0, MOVE_FROM + trust.length - 1);
  const kept = current.filter((one) => includes(trust, one) || !includes(withdraw, one));
  if (kept.length === current.length && trust.every((one) => includes(front, one))) return undefined;
  // Nothing goes by its dates, which a replica with a wrong clock would misjudge.
  const others = kept.filter((one) => !includes(trust, one));
  return encodeBundle([...trust, ...others.slice(0, MOST_CERTIFICATES - 1)]);
}
