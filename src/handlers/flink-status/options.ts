import { duration, z } from "../../api/index.ts";

/** Also what Flink needs of a deployment's name, since a Service is named after it. */
export const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

const URL_EXAMPLE = '"http://{name}-rest.{namespace}:8081"';

export function fillUrl(template: string, name: string, namespace: string): string {
  return template.replaceAll("{name}", name).replaceAll("{namespace}", namespace);
}

function urlProblem(template: string): string | undefined {
  const sample = fillUrl(template, "name", "namespace");
  if (/[{}]/.test(sample)) return "The only placeholders are {name} and {namespace}";
  if (!/^https?:\/\/[^/\s]\S*$/i.test(sample) || !URL.canParse(sample))
    return "This is not an http or https URL";
  // The address is shown in logs and Events.
  if (/[@?#]/.test(sample)) return "The URL cannot have a user, password, query or fragment";
  return undefined;
}

function listOf(what: string): z.ZodOptional<z.ZodArray<z.ZodString>> {
  const name = z
    .string()
    .regex(DNS_LABEL, `This is not the name of a ${what}. Use lower-case letters, digits and dashes`);
  return z
    .array(name)
    .min(1, `This list is empty. Name a ${what}, or remove the key to cover all of them`)
    .optional();
}

export const optionsSchema = z.strictObject({
  writeStatus: z
    .boolean()
    .default(false)
    .describe("Writes the count to status.taskManager, where the Flink operator also writes."),
  interval: duration
    .refine((ms) => ms >= 1000, "This would poll too often. Use 1s or more")
    .prefault("30s")
    .describe("How often each JobManager is asked."),
  timeout: duration
    .refine(
      (ms) => ms >= 100 && ms <= 10_000,
      "Use between 100ms and 10s: a worker waits this long for one that hangs",
    )
    .prefault("2s")
    .describe("How long to wait for a JobManager's answer."),
  quietPeriod: duration
    .prefault("5s")
    .describe("How long a FlinkDeployment must stay unchanged before its status is written."),
  url: z
    .string()
    .trim()
    .superRefine((template, context) => {
      const problem = urlProblem(template);
      if (problem)
        context.addIssue({ code: "custom", message: `${problem}. Write, for example, ${URL_EXAMPLE}` });
    })
    .optional()
    .describe(`Flink's REST API, such as ${URL_EXAMPLE}. Default: through the API server's service proxy.`),
  namespaces: listOf("namespace").describe(
    "Only FlinkDeployments in these namespaces. The generated RBAC grants services/proxy there.",
  ),
  names: listOf("FlinkDeployment").describe(
    "Only FlinkDeployments of these names. The generated RBAC grants services/proxy for their REST Services.",
  ),
});

export type FlinkStatusOptions = z.output<typeof optionsSchema>;
