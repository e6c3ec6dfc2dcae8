import {
  DeleteRuleCommand,
  DisableRuleCommand,
  EnableRuleCommand,
  RemoveTargetsCommand,
} from "@aws-sdk/client-eventbridge";
import { expect, it } from "vitest";
import { silentLogger } from "../../../src/engine/logger.ts";
import { brokenRuleCounter, RULE_CHECK_INTERVAL_MS } from "../../../src/runtime/aws/host/rules.ts";
import { awsFailure } from "../../../src/sandbox/aws/proxy.ts";
import { aStack, on, useMoto } from "./support.ts";

const moto = useMoto();

it("counts the rules that drop events, asking seldom while there are none", async () => {
  let now = 0;
  const { names, clock, inputsOf } = await aStack(moto(), { shards: ["a", "b"], now: () => now });
  const settings: any = { shards: [{ name: "a" }, { name: "b" }], handlers: [] };
  const faults: unknown[] = [];
  const log = { ...silentLogger, error: ({ fault }: any) => faults.push(fault) };
  const { events } = moto();
  const count = brokenRuleCounter(events, names, { settings, clock, log });
  const [EventBusName, a, b] = [names.bus, names.shard("a").rule, names.shard("b").rule];
  expect([await count(), await count(), inputsOf("DescribeRule").length]).toEqual([0, 0, 2]);

  await events.send(new DisableRuleCommand({ EventBusName, Name: a }));
  await events.send(new RemoveTargetsCommand({ EventBusName, Rule: b, Ids: ["queue"] }));
  now += RULE_CHECK_INTERVAL_MS;
  expect(await count()).toBe(2);

  await events.send(new EnableRuleCommand({ EventBusName, Name: a }));
  await events.send(new DeleteRuleCommand({ EventBusName, Name: b }));
  expect(await count()).toBe(1);
  expect(faults).toEqual(["disabled", "without its target", "missing"]);

  on(moto(), "DescribeRule", () => awsFailure(400, "AccessDeniedException"));
  expect(await count()).toBeUndefined();
});
