import { expect, it } from "vitest";
import { allow, ConfigMap, defineHandler, defineKind, Node, Pod, Secret } from "../../../src/api/index.ts";
import { settingsFor, webhookEntries } from "../../../src/engine/index.ts";
import { hookGrants } from "../../../src/ops/grants.ts";
import { requireHandler } from "../../../src/ops/names.ts";
import { aPolicy, settingsOf } from "./support.ts";

const kind = (group: string, plural: string) => defineKind({ group, version: "v1", kind: "K", plural });
const aHandler = (admission?: any) =>
  defineHandler({ name: "h", for: ConfigMap, reconcile: () => ({}), admission });
const validate = () => ({});

it.each([
  [{ for: kind("", "*") }, "a wildcard"],
  [{ for: kind("*", "pods") }, "a wildcard"],
  [{ subresources: ["*"] }, "a wildcard"],
  [{ operations: ["*"] }, "no wildcard"],
  [{ for: kind("coordination.k8s.io", "leases") }, "leader election"],
  [{ for: Node, subresources: ["", "status"] }, "heartbeat"],
  [{ for: kind("", "nodes/status") }, "not a plural"],
  [{ for: kind("authorization.k8s.io", "subjectaccessreviews") }, "every caller"],
  [{ objectSelectors: "a=b" }, 'Did you mean "objectSelector"'],
  [{ objectSelector: "a>1" }, "cannot have > or <"],
  [{ namespaceSelector: { a: "b" } }, "as text"],
  [{ timeout: "31s" }, "whole seconds"],
  [{ timeout: 5 }, "whole seconds"],
  [{ matchConditions: ["true"] }, "as a list"],
  [{ validate: undefined }, "Give a mutate function"],
])("refuses the policy %j", (policy, message) => {
  expect(() => settingsOf([aPolicy(policy)])).toThrow(message);
});

it("refuses the same in a handler's hooks, and two with one name", () => {
  const leases = aHandler(() => [{ for: kind("coordination.k8s.io", "leases"), validate }]);
  expect(() => settingsOf([leases])).toThrow("In admission: A hook cannot be on leases");
  expect(() =>
    settingsOf([
      aHandler([
        { for: Pod, validate },
        { for: Node, validate },
      ]),
    ]),
  ).toThrow("same name");
});

it("adds nothing to a config without hooks, and keeps a policy from those that reconcile", () => {
  expect(settingsOf([aHandler(() => [])])).not.toHaveProperty("admission");
  const { handlers, admission } = settingsOf([
    aPolicy(),
    aHandler([{ name: "pods", for: Pod, mutate: validate }]),
  ]);
  expect(handlers.map(({ definition }) => definition.name)).toEqual(["h"]);
  expect(admission?.hooks.map(({ path }) => path)).toEqual(["/validate/p", "/mutate/pods.h"]);
});

it("gives the API server the defaults and the exemptions", () => {
  const config = { admission: { failurePolicy: "Fail", exemptNamespaces: ["karpenter"] } };
  const [mutating, validating] = webhookEntries(settingsOf([aPolicy({ mutate: validate })], config));
  const exempt = {
    key: "kubernetes.io/metadata.name",
    operator: "NotIn",
    values: ["karpenter", "kube-system", "shardloop"],
  };
  const common = {
    failurePolicy: "Fail",
    sideEffects: "None",
    timeoutSeconds: 5,
    namespaceSelector: { matchExpressions: [exempt] },
  };

  expect(mutating?.webhook).toMatchObject({
    ...common,
    rules: [{ resources: ["pods"], operations: ["CREATE"] }],
  });
  expect(validating?.webhook).toMatchObject({
    ...common,
    rules: [{ resources: ["pods"], operations: ["CREATE", "UPDATE"] }],
    matchConditions: [{ name: "shardloop.dev/not-terminating" }],
  });
});

it("gives an observing hook Ignore, in a fleet's observing cluster too", () => {
  const admission = { failurePolicy: "Fail" };
  const policyOf = (settings: any) => webhookEntries(settings)[0]?.webhook.failurePolicy;
  expect(policyOf(settingsOf([aPolicy()], { admission, mode: "observe" }))).toBe("Ignore");

  const limits = { handlers: { p: { clusterSelector: "wave=1" } } };
  const fleet = settingsOf([aPolicy()], { admission, limits, clusters: [{ name: "eu", context: "eu" }] });
  const labels = { wave: "1" };
  expect(policyOf(settingsFor(fleet, { name: "eu", labels }))).toBe("Fail");
  expect(policyOf(settingsFor(fleet, { name: "eu", labels, mode: "observe" }))).toBe("Ignore");
  expect(policyOf(settingsFor(fleet, { name: "eu" }))).toBeUndefined();
});

it("grants a hook only reads, and only in the included namespaces", () => {
  const policy = aPolicy({ permissions: [allow(Secret, "get", "delete")] });
  const settings = settingsOf([policy], { namespaces: { include: ["shop"] } });
  const grants = hookGrants(settings.admission!.hooks[0]!, settings);
  expect(grants.map(({ verb, resource, namespace }) => `${verb} ${resource} in ${namespace}`)).toEqual([
    "get pods in shop",
    "list pods in shop",
    "get secrets in shop",
  ]);
});

it("tells a command that needs a reconciling handler that it named a policy", () => {
  expect(() => requireHandler(settingsOf([aPolicy()]), "p")).toThrow("p is an admission policy");
  expect(() => requireHandler(settingsOf([aPolicy()]), "q")).toThrow("The config has none.");
});
