import { describe, expect, it } from "vitest";
import type { Installation } from "../../infra/installation.ts";
import { clusterManifests } from "../../infra/manifests/index.ts";
import { ConfigMap, defineAdmission, defineHandler } from "../../src/api/index.ts";
import { admissionOptions } from "../../src/cli/admission-flags.ts";
import { configSchema } from "../../src/config/schema.ts";
import { toSettings } from "../../src/config/settings.ts";
import { silentLogger } from "../../src/engine/index.ts";
import { checkAdmission } from "../../src/ops/doctor/admission.ts";
import { stackNames } from "../../src/runtime/aws/names.ts";
import { runWebhookAddress } from "../../src/runtime/webhook-address.ts";
import { encodeBundle } from "../../src/webhook/ca-bundle.ts";
import { makeCertificate } from "../../src/webhook/certificate.ts";
import { webhookConfigurations } from "../../src/webhook/hooks.ts";
import { manifestsOf } from "./support.ts";

const definitions = {
  policy: defineAdmission({ name: "policy", for: ConfigMap, validate: () => ({}) }),
  plain: defineHandler({ name: "plain", for: ConfigMap, reconcile: () => ({}) }),
};

function installed(admission: object = {}, names = ["policy"], more: object = {}): Installation {
  const raw = {
    cluster: { name: "prod" },
    handlers: Object.fromEntries(names.map((name) => [name, {}])),
    admission,
    ...more,
  };
  const config = configSchema.parse(raw);
  const settings = toSettings(config, definitions as any);
  return {
    raw,
    config,
    settings,
    handlers: [],
    names: stackNames("prod", "run"),
    path: "shardloop.yaml",
  } as any;
}

describe("manifests", () => {
  const kinds = (manifests: any[]) => manifests.map(({ kind }) => kind);

  it("prints nothing new without a hook, whatever the admission section says", async () => {
    const section = { url: "https://a.example", allowFrom: ["10.0.0.0/8"], certificateSecret: "tls" };
    const printed = JSON.stringify(
      (await manifestsOf(installed(section, ["plain"]))).filter(({ kind }) => kind !== "ConfigMap"),
    );
    expect(printed).not.toMatch(/admission|webhook|9443|NetworkPolicy/i);
  });

  it("prints only the configuration that is needed, last, with RBAC for it by name", async () => {
    const warnings: string[] = [];
    const manifests: any[] = await manifestsOf(installed({ failurePolicy: "Fail" }), (text) =>
      warnings.push(text),
    );
    expect(kinds(manifests).slice(-2)).toEqual(["Service", "ValidatingWebhookConfiguration"]);
    expect(manifests.at(-1).webhooks[0].clientConfig).toEqual({
      service: {
        namespace: "shardloop",
        name: "shardloop-prod-run-admission",
        port: 443,
        path: "/validate/policy",
      },
    });
    expect(manifests.at(-2).spec.ports).toEqual([{ name: "admission", port: 443, targetPort: "admission" }]);
    expect(
      manifests.flatMap(({ rules = [] }) => rules).filter(({ verbs }) => verbs.includes("update")),
    ).toEqual([
      {
        apiGroups: ["admissionregistration.k8s.io"],
        resources: ["validatingwebhookconfigurations"],
        resourceNames: ["shardloop-prod-run"],
        verbs: ["list", "watch", "update"],
      },
    ]);
    expect(warnings).toEqual([expect.stringContaining("With one replica")]);
  });

  it("mounts what it is given, limits callers, and needs no RBAC if the caBundle is another's", async () => {
    const clientCertificates = { caConfigMap: "clients", names: ["$(HOME)"] };
    const section = {
      certificateSecret: "tls",
      keepCaBundle: false,
      clientCertificates,
      allowFrom: ["10.0.0.0/28"],
    };
    const manifests: any[] = await manifestsOf(installed(section));
    const { containers, volumes } = manifests.find(({ kind }) => kind === "Deployment").spec.template.spec;
    expect(containers[0].args.slice(-4)).toEqual([
      "--admission-addr=:9443",
      "--admission-cert-dir=/var/run/secrets/shardloop/admission",
      "--admission-client-ca=/var/run/secrets/shardloop/admission-clients/ca.crt",
      "--admission-client-name=$$(HOME)",
    ]);
    expect(containers[0].ports).toContainEqual({ name: "admission", containerPort: 9443 });
    expect(volumes).toContainEqual({ name: "admission", secret: { secretName: "tls" } });
    expect(manifests.at(-2).spec.ingress).toEqual([
      { ports: [{ port: 9443, protocol: "TCP" }], from: [{ ipBlock: { cidr: "10.0.0.0/28" } }] },
      { ports: [{ port: 8080, protocol: "TCP" }] },
    ]);
    expect(JSON.stringify(manifests)).not.toContain("webhookconfigurations");
    expect(() => installed({ allowFrom: ["10.0.0.0/33"] })).toThrow("Write it like 10.0.0.0/24");
  });

  it("without --run, prints the hooks for a URL", async () => {
    const manifests: any[] = await clusterManifests(installed({ url: "https://a.example/x/" }));
    expect(manifests.at(-1).webhooks[0].clientConfig).toEqual({ url: "https://a.example/x/validate/policy" });
  });
});

describe("run's flags", () => {
  const admissionAddr = { port: 9443 };
  const fleet = { clusters: [{ name: "eu", context: "eu" }] };

  it.each([
    { flags: {}, setup: installed({}, ["plain"]), says: "" },
    { flags: {}, setup: installed({}, ["plain", "policy"]), says: "this process does not serve" },
    { flags: {}, setup: installed(), says: "nothing to run. Add --admission-addr" },
    { flags: { admissionAddr }, setup: installed({}, ["plain"]), says: "no handler has an admission hook" },
    { flags: { admissionCertDir: "a" }, setup: installed(), says: "for serving admission" },
    {
      flags: { admissionAddr, admissionClientName: ["a"] },
      setup: installed(),
      says: "Add --admission-client-ca",
    },
    { flags: { admissionAddr }, setup: installed({ keepCaBundle: false }), says: "would never trust" },
    { flags: { admissionAddr }, setup: installed({}, ["policy"], fleet), says: "Set admission.url" },
  ])("serves nothing and says '$says'", async ({ flags, setup, says }) => {
    let said = "";
    const hear = (text: string) => {
      said += text;
    };
    const log = { ...silentLogger, warn: (_: object, text: string) => hear(text) };
    expect(await admissionOptions(flags, setup, log).catch(({ message }) => hear(message))).toBeUndefined();
    expect(said).toMatch(says || /^$/);
  });
});

describe("doctor, through a Service", async () => {
  const hosts = ["shardloop-prod-run-admission.shardloop.svc"];
  const day = 86_400_000;
  const made = async (daysOld: number, names = hosts) =>
    (await makeCertificate(names, { now: Date.now() - daysOld * day })).cert;
  const [good, other, old, expired, misnamed] = await Promise.all([
    made(0),
    made(0),
    made(85),
    made(91),
    made(0, ["a.example"]),
  ]);
  const { settings, config } = installed();
  const address = runWebhookAddress(config);
  const [wanted]: any[] = webhookConfigurations(settings, address);
  const [webhook] = wanted.webhooks;

  it("names manifests that print the configurations, and warns of reservations under Ignore", async () => {
    const cluster: any = {
      create: async () => ({ status: { allowed: true } }),
      list: async () => ({ items: [] }),
    };
    const hooks = settings.admission!.hooks.map((hook) => ({
      ...hook,
      sideEffects: true,
      mode: "apply" as const,
    }));
    const remedies = async (more: object) =>
      (
        await checkAdmission(
          { ...settings, admission: { ...settings.admission!, hooks, ...more } },
          address,
          cluster,
        )
      ).flatMap(({ remedy }) => remedy ?? []);
    expect(await remedies({})).toEqual([
      expect.stringContaining("manifests --run"),
      expect.stringContaining("failurePolicy: Fail"),
    ]);
    expect(await remedies({ url: "https://127.0.0.1:1", failurePolicy: "Fail" })).toEqual([
      'Apply the output of "shardloop manifests".',
    ]);
  });

  it.each([
    { when: "all is well", finds: undefined },
    {
      when: "the caBundle is another's",
      bundle: other,
      finds: /^failed: The caBundle of policy.shardloop.dev does not trust/,
    },
    { when: "it has expired", cert: expired, finds: /^failed: Its certificate expired/ },
    { when: "it was not renewed", cert: old, finds: /^warning: .* should have been renewed/ },
    { when: "it has another name", cert: misnamed, finds: /^failed: Its certificate is not for/ },
    {
      when: "no pod is ready",
      status: 503,
      finds: /^failed: The API server cannot reach the Service .*no endpoints/,
    },
    { when: "it may not ask", status: 403, finds: /^warning: Not tried/ },
    {
      when: "a hook is gone from the config",
      extra: "old.shardloop.dev",
      finds: /^warning: .* still calls old.shardloop.dev/,
    },
    { when: "the rules differ", change: { rules: [] }, finds: /^warning: .* differs from the config/ },
    {
      when: "it calls a fleet's path",
      change: { failurePolicy: "Fail" },
      path: "/clusters/prod/validate/policy",
      finds: /^failed: The API server calls .clusters.prod.validate.policy, which this config does not/,
    },
    {
      when: "the replica lacks the hook",
      hookStatus: 404,
      finds: /^warning: .* where what is running has no hook. Matching requests pass/,
    },
    {
      when: "an earlier name is left",
      earlier: true,
      finds: /^warning: .* earlier is left behind: its Service/,
    },
  ])(
    "reports rightly when $when",
    async ({
      cert = good,
      bundle = cert,
      status = 200,
      extra,
      change,
      earlier,
      path,
      hookStatus = 405,
      finds,
    }) => {
      const one = {
        ...webhook,
        ...change,
        clientConfig: {
          service: { ...webhook.clientConfig.service, ...(path && { path }) },
          caBundle: encodeBundle([bundle]),
        },
      };
      const stored = { ...wanted, webhooks: extra ? [one, { ...one, name: extra }] : [one] };
      const all = earlier ? [stored, { ...stored, metadata: { name: "earlier" } }] : [stored];
      const cluster: any = {
        create: async () => ({ status: { allowed: true } }),
        get: async () => undefined,
        list: async ({ kind }: any) => ({ items: kind === wanted.kind ? all : [] }),
        proxy: async (call: any) => ({
          status: call.path === "/healthz" ? status : hookStatus,
          body: JSON.stringify({ certificate: cert, message: "no endpoints available" }),
        }),
      };
      const problems = (await checkAdmission(settings, address, cluster)).filter(
        (check) => check.status !== "ok",
      );
      expect(problems.map((check) => `${check.status}: ${check.detail}`)).toEqual(
        finds ? [expect.stringMatching(finds)] : [],
      );
    },
  );
});
