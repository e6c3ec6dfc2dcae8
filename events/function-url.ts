import * as z from "zod";

/** The keys of a function URL's event that are read. A caller's bytes are only in the path, the query and the body. */
const urlEventSchema = z.object({
  action: z.undefined().optional(),
  rawPath: z.string(),
  rawQueryString: z.string().default(""),
  requestContext: z.object({ http: z.object({ method: z.string() }), timeEpoch: z.number() }),
  body: z.string().nullish(),
  isBase64Encoded: z.boolean().default(false),
});

export type UrlEvent = z.infer<typeof urlEventSchema>;

export interface UrlResponse {
  readonly statusCode: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string;
}

const doctorSchema = z.object({ action: z.literal("doctor"), cluster: z.string().min(1).optional() });

export const admissionEventSchema = z.discriminatedUnion("action", [urlEventSchema, doctorSchema]);
