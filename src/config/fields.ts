import * as z from "zod";

const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

export function dnsLabel(what: string): z.ZodString {
  return z.string().regex(DNS_LABEL, {
    error: ({ input }) =>
      `${JSON.stringify(input)} cannot name a ${what}. Use up to 63 lower-case letters, digits and dashes`,
  });
}

export const modeSchema = z.enum(["apply", "observe"]);
