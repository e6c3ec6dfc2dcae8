import * as z from "zod";
import { dnsLabel } from "./forwarder.ts";
import { MAX_NAMESPACES } from "./limits.ts";

function isWebhookUrl(text: string): boolean {
  if (!URL.canParse(text) || /[\s?#]/.test(text)) return false;
  const { protocol, username, password } = new URL(text);
  return protocol === "https:" && username === "" && password === "";
}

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
  })
  .describe("Admission hooks. Nothing reads it unless a handler has one.");
