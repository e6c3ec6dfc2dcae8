import { readdirSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import tls, { type ConnectionOptions } from "node:tls";
import type { Connection } from "../connection.ts";

/** Where Debian, Red Hat, SUSE and Alpine keep the authorities that the machine trusts. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** One by one, since Node stops reading a bundle at the first damaged certificate, and kubectl skips it. */
export function pemBlocksIn(pem: string): string[] {
  return [...new Set(pem.match(/-----BEGIN ((?:TRUSTED |X509 )?CERTIFICATE)-----[^-]*-----END \1-----/g))];
}

/** As in kubectl, a file or folder that cannot be read adds nothing. */
function orNothing<T>(read: () => T): T[] {
  try {
    return [read()];
  } catch {
    return [];
  }
}

/** The machine's authorities, which kubectl trusts and Node does not, together with Node's own. */
export function systemAuthorities(env: NodeJS.ProcessEnv): string {
  const inFolders = (env.SSL_CERT_DIR?.split(delimiter) ?? [])
    .flatMap((folder) => orNothing(() => readdirSync(folder).map((name) => join(folder, name))))
    .flat();
  const bundles = env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : SYSTEM_BUNDLES;
  const files = [...bundles, ...inFolders, ...(env.NODE_EXTRA_CA_CERTS ? [env.NODE_EXTRA_CA_CERTS] : [])];
  // From Node 22.15, which also reads the stores of macOS and Windows.
  const { getCACertificates } = tls as { getCACertificates?(type: "system"): string[] };
  return [
    ...tls.rootCertificates,
    ...(getCACertificates?.("system") ?? []),
    ...files.flatMap((file) => orNothing(() => readFileSync(file, "utf8"))),
  ].join("\n");
}

/** kubectl checks an https proxy as it checks the API server. The machine's authorities are trusted for it too. */
export function proxyTlsFor({ tls: { ca = "", insecure } = {} }: Connection): ConnectionOptions {
  const trusted = pemBlocksIn(`${ca}\n${systemAuthorities(process.env)}`);
  const secureContext = tls.createSecureContext({ ca: trusted, allowPartialTrustChain: true });
  return { secureContext, rejectUnauthorized: !insecure };
}
