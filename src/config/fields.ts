import * as z from "zod";
import { DNS_LABEL } from "../base/dns-label.ts";

export function dnsLabel(what: string): z.ZodString {
  return z.string().regex(DNS_LABEL, {
    error: ({ input }) =>
      `${JSON.stringify(input)} cannot name a ${what}. Use up to 63 lower-case letters, digits and dashes`,
  });
}

export const modeSchema = z.enum(["apply", "observe"]);
