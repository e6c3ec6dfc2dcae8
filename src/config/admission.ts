import { isIP } from "node:net";
import * as z from "zod";
import { dnsLabel } from "./forwarder.ts";
import { MAX_NAMESPACES } from "./limits.ts";
import { objectName } from "./run.ts";

function isWebhookUrl(text: string): boolean {
  if (!URL.canParse(text) || /[\s?#]/.test(text)) return false;
  const { protocol, username, password } = new URL(text);
  return protocol === "https:" && username === "" && password === "";
}

function isCidr(text: string): boolean {
  const [, address = "", bits] = /^([^/%]+)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128);
}

const clientCertificates = z.strictObject({
  caConfigMap: objectName.describe("A ConfigMap in the pods' namespace, with the authority under ca.crt."),
  names: z.array(z.string().min(1)).default([]).describe("The common names to accept. Default: any."),
});

/** The `admission:` section. */
export const admissionSchema = z
  .strictObject({
    url: z
      .string()
      .refine(isWebhookUrl, "Write it like https://127.0.0.1:9443, with no user, query or fragment")
      .optional()
      .describe("Where the API server reaches admission. Default: the Service, or the function."),
    failurePolicy: z
      .enum(["Ignore", "Fail"])
      .default("Ignore")
      .describe("What happens to a request when a hook fails or cannot be reached."),
    exemptNamespaces: z
      .array(dnsLabel)
      .max(MAX_NAMESPACES)
      .default([])
      .describe("No hook sees these namespaces, nor kube-system and shardloop's own."),
    keepCaBundle: z
      .boolean()
      .default(true)
      .describe("Whether `run` puts its certificate in the caBundle. Turn it off if something else does."),
    certificateSecret: objectName
      .optional()
      .describe("For `manifests --run`: a TLS Secret to serve with. Default: each pod makes a certificate."),
    clientCertificates: clientCertificates
      .optional()
      .describe("For `manifests --run`: require a client certificate of whoever asks for a review."),
    allowFrom: z
      .array(z.string().refine(isCidr, "Write it like 10.0.0.0/24"))
      .min(1)
      .optional()
      .describe("For `manifests --run`: the API server's addresses. A NetworkPolicy keeps all others out."),
  })
  .describe("Admission hooks. Nothing reads it unless a handler has one.");
