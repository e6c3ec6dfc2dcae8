import { Agent, request } from "undici";
import { beforeAll, describe, expect, it } from "vitest";
import { conditionsSchema, setConditions, withRules, z } from "../../src/api/index.ts";
import { crdDifferences } from "../../src/config/crd/differences.ts";
import { crdsOf } from "../../src/config/crd/generate.ts";
import { prunedFields } from "../../src/config/crd/pruning.ts";
import { CRDS } from "../../src/config/crd/schema.ts";
import { type ControlPlane, crdOf } from "../../src/testing/index.ts";
import { sharedPlane } from "../support/servers.ts";
import { aKind } from "./crd-kinds.ts";

const Tree: z.ZodType = z.object({
  name: z.string(),
  get children() {
    return z.array(Tree).optional();
  },
});
const Port = z.object({ port: z.int() }).meta({ id: "Port" });
const source = z.discriminatedUnion("type", [
  z.object({ type: z.literal("git"), url: z.string(), "ref-name": z.string().optional() }),
  z.object({ type: z.literal("s3"), bucket: z.string(), namespace: z.string().optional() }),
]);
const keyedByName = { "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] };

interface Row {
  schema: z.ZodType;
  /** The API server and zod both take these, and they are stored unchanged. */
  takes: unknown[];
  /** Both refuse these. */
  refuses?: unknown[];
  /** Only the API server refuses these. */
  onlyServerRefuses?: unknown[];
  /** Only zod refuses these, which the warning says. */
  unchecked?: unknown[];
  warning?: RegExp;
}

const ROWS: Record<string, Row> = {
  strictObject: {
    schema: z.strictObject({ a: z.string() }),
    takes: [{ a: "x" }],
    refuses: [{ a: "x", b: 1 }, {}],
  },
  looseObject: {
    schema: z.looseObject({ a: z.string() }),
    takes: [{ a: "x", b: { c: 1 } }],
    refuses: [{ a: 1 }],
  },
  recordOfUnknown: {
    schema: z.record(z.string(), z.unknown()),
    takes: [{ a: { b: [1] } }],
    refuses: ["text"],
  },
  record: { schema: z.record(z.string(), z.int()), takes: [{ a: 1 }], refuses: [{ a: "1" }] },
  recordOfEnum: {
    schema: z.partialRecord(z.enum(["a", "b"]), z.int()),
    takes: [{ a: 1 }],
    refuses: [{ c: 1 }],
  },
  unknown: { schema: z.unknown(), takes: [1, "x", [{ a: 1 }], { a: { b: 1 } }] },
  json: { schema: z.json(), takes: [1, null, [{ a: null }], { a: { b: 1 } }] },
  recursion: {
    schema: Tree,
    takes: [{ name: "a", children: [{ name: "b", children: [{ name: "c" }] }] }],
    refuses: [{ name: 1 }],
    unchecked: [{ name: "a", children: [{ name: 1 }] }],
    warning: /spec.recursion.children\[\*\]: a CRD cannot be recursive/,
  },
  withId: {
    schema: z.object({ a: Port, b: Port }),
    takes: [{ a: { port: 1 }, b: { port: 2 } }],
    refuses: [{ a: { port: 1 }, b: {} }],
  },
  enum: { schema: z.enum(["a", "b"]), takes: ["a"], refuses: ["c", 1] },
  literals: { schema: z.union([z.literal("a"), z.literal("b")]), takes: ["a", "b"], refuses: ["c"] },
  nullable: { schema: z.string().nullable(), takes: ["a", null], refuses: [1] },
  nullableEnum: { schema: z.enum(["a", "b"]).nullable(), takes: ["a", null], refuses: ["c"] },
  nullableNumbers: { schema: z.literal([1, 2.5]).nullable(), takes: [1, 2.5, null], refuses: [2] },
  literalOrNull: { schema: z.literal(["a.b", null]), takes: ["a.b", null], refuses: ["a-b"] },
  intOrString: { schema: z.union([z.int().min(1), z.string()]), takes: [1, "10%"], refuses: [0, 1.5, true] },
  intOrWord: { schema: z.union([z.int(), z.literal("auto")]), takes: [1, "auto"], refuses: ["other"] },
  discriminatedUnion: {
    schema: source,
    takes: [
      { type: "git", url: "u", "ref-name": "main" },
      { type: "s3", bucket: "b", namespace: "n" },
    ],
    refuses: [{ type: "git" }, { type: "s3", url: "u" }, { type: "svn" }],
    onlyServerRefuses: [
      { type: "s3", bucket: "b", "ref-name": "main" },
      { type: "git", url: "u", namespace: "n" },
    ],
  },
  listOfUnions: {
    schema: z.array(source),
    takes: [[{ type: "git", url: "u" }]],
    refuses: [[{ type: "git" }]],
  },
  intersection: {
    schema: z.object({ a: z.int() }).and(z.object({ b: z.int() })),
    takes: [{ a: 1, b: 2 }],
    refuses: [{ a: 1 }],
  },
  twoPatterns: { schema: z.string().regex(/^a/).regex(/z$/), takes: ["abz"], refuses: ["ab", "bz"] },
  regexFlags: { schema: z.string().regex(/^[a-c\u00e9]+$/i), takes: ["aBcé"], refuses: ["d"] },
  lookahead: {
    schema: z.string().regex(/^(?!kube-)/),
    takes: ["a"],
    unchecked: ["kube-a"],
    warning: /spec.lookahead: .* lookaround/,
  },
  hostname: { schema: z.hostname(), takes: ["a.example.com", "localhost"], refuses: ["not a host"] },
  duration: {
    schema: z.iso.duration(),
    takes: ["P1DT2H"],
    unchecked: ["soon"],
    warning: /spec.duration: .* lookaround/,
  },
  datetime: { schema: z.iso.datetime(), takes: ["2026-01-02T03:04:05Z"], refuses: ["2026-01-02"] },
  uuid: { schema: z.uuid(), takes: ["7d444840-9dc0-41d1-b245-5ffdce74fad2"], refuses: ["7d44"] },
  email: { schema: z.email(), takes: ["a@example.com"], refuses: ["a"] },
  url: { schema: z.url(), takes: ["https://example.com/a?b"], refuses: ["example"] },
  cidr: { schema: z.cidrv4(), takes: ["10.0.0.0/8"], refuses: ["10.0.0.0"] },
  base64: { schema: z.base64(), takes: ["aGk="], refuses: ["not base64!"] },
  annotated: {
    schema: z
      .string()
      .readonly()
      .meta({ examples: ["a"], deprecated: true }),
    takes: ["a"],
    refuses: [1],
  },
  refine: {
    schema: z.int().refine((n) => n % 2 === 0),
    takes: [2],
    unchecked: [1],
    warning: /spec.refine: .* a refinement. Add a CEL rule/,
  },
  refineWithRule: {
    schema: withRules(
      z.int().refine((n) => n % 2 === 0),
      { rule: "self % 2 == 0" },
    ),
    takes: [2],
    refuses: [1],
  },
  transform: {
    schema: z.string().transform(Number),
    takes: ["1"],
    refuses: [1],
    warning: /spec.transform: a transform .* is not applied/,
  },
  rawRules: {
    schema: z.int().meta({ "x-kubernetes-validations": [{ rule: "self < 5" }] }),
    takes: [4],
    onlyServerRefuses: [5],
  },
  number: { schema: z.number().gt(0).lte(2), takes: [0.5, 2], refuses: [0, 2.5] },
  int: { schema: z.int().multipleOf(5), takes: [-5], refuses: [1.5, 6] },
  lengths: {
    schema: z.array(z.string().min(1).max(2)).min(1).max(2),
    takes: [["ab"]],
    refuses: [[], [""], ["abc"], ["a", "b", "c"]],
  },
  keyedList: {
    schema: z.array(z.object({ name: z.string() })).meta(keyedByName),
    takes: [[{ name: "a" }, { name: "b" }]],
    onlyServerRefuses: [[{ name: "a" }, { name: "a" }]],
  },
};

const Table = aKind(
  Object.fromEntries(Object.entries(ROWS).map(([name, { schema }]) => [name, schema.optional()])),
  {},
  "table.example.com",
);
const Site = aKind(
  {
    tier: withRules(z.enum(["free", "paid"]).default("free"), {
      rule: "self == oldSelf",
      message: "is fixed",
    }),
    replicas: z.int().min(0).default(0),
    tls: z.object({ enabled: z.boolean().default(false) }).prefault({}),
  },
  {
    shortNames: ["thg"],
    categories: ["sites"],
    printerColumns: [
      { name: "Replicas", jsonPath: ".spec.replicas", priority: 0 },
      { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    ],
    selectableFields: [".spec.tier"],
    scale: { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.replicas" },
  },
  "site.example.com",
  { conditions: conditionsSchema(), replicas: z.int().optional() },
);

let plane: ControlPlane;
const pathOf = (group: string) => `/apis/${group}/v1/namespaces/default/things`;
const thing = (group: string, name: string, spec: object) => ({
  apiVersion: `${group}/v1`,
  kind: "Thing",
  metadata: { name },
  spec,
});
const STRICT = "?dryRun=All&fieldValidation=Strict";

beforeAll(async () => {
  plane = await sharedPlane();
  for (const kind of [Table, Site])
    await plane.request("POST", `/apis/${CRDS.group}/v1/${CRDS.plural}${STRICT}`, crdOf(kind));
  await plane.apply([crdOf(Table), crdOf(Site)]);
});

describe("a field", () => {
  const { warnings } = crdsOf([Table])[0]!;

  it.each(Object.entries(ROWS))("of %s", async (name, row) => {
    const answers = (values: unknown[] = []) =>
      Promise.all(
        values.map(async (value) => ({
          zod: row.schema.safeParse(value).success,
          stored: await plane
            .request<any>("POST", pathOf(Table.group) + STRICT, thing(Table.group, "a", { [name]: value }))
            .then(
              ({ spec }) => spec[name],
              (error) => (error.message.includes(`spec.${name}`) ? "refused" : error.message),
            ),
        })),
      );
    const { takes, refuses = [], onlyServerRefuses = [], unchecked = [], warning } = row;
    expect(await answers(takes)).toEqual(takes.map((stored) => ({ zod: true, stored })));
    expect(await answers(refuses)).toEqual(refuses.map(() => ({ zod: false, stored: "refused" })));
    expect(await answers(onlyServerRefuses)).toEqual(
      onlyServerRefuses.map(() => ({ zod: true, stored: "refused" })),
    );
    expect(await answers(unchecked)).toEqual(unchecked.map((stored) => ({ zod: false, stored })));
    expect(warnings.filter((text) => new RegExp(`^Thing spec.${name}\\b`).test(text))).toEqual(
      warning ? [expect.stringMatching(warning)] : [],
    );
  });
});

describe("a kind", () => {
  const create = (name: string, spec: object = {}) =>
    plane.request<any>("POST", pathOf(Site.group), thing(Site.group, name, spec));

  it("gets its defaults, nested ones too", async () => {
    expect(Site.check(await create("defaults"))).toMatchObject({
      spec: { tier: "free", replicas: 0, tls: { enabled: false } },
    });
  });

  it("enforces a rule over oldSelf", async () => {
    await create("fixed");
    await expect(
      plane.request("PATCH", `${pathOf(Site.group)}/fixed`, { spec: { tier: "paid" } }),
    ).rejects.toThrow("is fixed");
  });

  it("stores conditions through the status subresource alone, and shows them in its columns", async () => {
    const site = await create("ready", { replicas: 2 });
    const { patch } = setConditions(site, [{ type: "Ready", status: true, reason: "Up" }] as any, 0) as any;
    const path = `${pathOf(Site.group)}/ready`;
    expect((await plane.request<any>("PATCH", path, patch)).status).toBeUndefined();
    const stored = await plane.request<any>("PATCH", `${path}/status?fieldValidation=Strict`, patch);
    expect(Site.check(stored)).toMatchObject({ status: patch.status });

    const dispatcher = new Agent({ connect: { ca: plane.ca } });
    const headers = {
      authorization: `Bearer ${plane.tokenFor("admin")}`,
      accept: "application/json;as=Table;v=v1;g=meta.k8s.io",
    };
    const table: any = await (await request(plane.server + path, { dispatcher, headers })).body.json();
    await dispatcher.close();
    expect(table.columnDefinitions.map(({ name }: any) => name)).toEqual([
      "Name",
      "Replicas",
      "Ready",
      "Age",
    ]);
    expect(table.rows[0].cells).toEqual(["ready", 2, "True", expect.stringMatching(/^\d+s$/)]);
  });

  it("has its short names, categories, field selectors and scale", async () => {
    await create("paid", { tier: "paid", replicas: 3 });
    const { resources } = await plane.request<any>("GET", `/apis/${Site.group}/v1`);
    expect(resources[0]).toMatchObject({ shortNames: ["thg"], categories: ["sites"], singularName: "thing" });
    const { items } = await plane.cluster.list(Site, { fieldSelector: "spec.tier=paid" });
    expect(items.map(({ metadata }) => metadata.name)).toEqual(["paid"]);
    expect(await plane.request("GET", `${pathOf(Site.group)}/paid/scale`)).toMatchObject({
      spec: { replicas: 3 },
    });
  });

  it.each([Table, Site])("of $group does not differ from its CRD as the server stores it", async (kind) => {
    const installed: any = await plane.cluster.get(CRDS, { name: `things.${kind.group}` });
    expect(crdDifferences(installed, crdOf(kind) as any)).toEqual([]);
  });

  it("loses the very fields that prunedFields names", async () => {
    const spec = {
      other: 1,
      strictObject: { a: "x", b: 1 },
      looseObject: { a: "x", b: { c: 1 } },
      record: { any: 1 },
      unknown: [{ a: 1 }],
      keyedList: [{ name: "a", size: 1 }],
    };
    const object = { ...thing(Table.group, "a", spec), extra: {} };
    const { message } = await plane
      .request<any>("POST", pathOf(Table.group) + STRICT, object)
      .catch((error) => error);
    const unknown = [...message.matchAll(/unknown field "([^"]+)"/g)].map(([, path]) =>
      path.replace("[0]", "[*]"),
    );
    expect(unknown).toHaveLength(4);
    const schema = crdsOf([Table])[0]!.manifest.spec.versions[0]!.schema!.openAPIV3Schema!;
    expect(prunedFields(object, schema).sort()).toEqual(unknown.sort());
  });
});
