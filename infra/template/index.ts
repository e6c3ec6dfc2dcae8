import { UsageError } from "../../src/base/errors.ts";
import type { Installation } from "../installation.ts";
import { alarmTopic } from "./alarm-topic.ts";
import { alarmResources, optionalAlarms } from "./alarms.ts";
import {
  arnOf,
  logicalName,
  type Output,
  type Resource,
  type Resources,
  shardIds,
} from "./cloudformation.ts";
import { dashboardResources } from "./dashboard.ts";
import { checkFleet } from "./fleet.ts";
import { stackFunctions } from "./functions.ts";
import { outsideEventResources } from "./outside-events.ts";
import { functionRole, podRole } from "./roles.ts";
import { routingResources } from "./routing.ts";
import { tableResources } from "./table.ts";

const MAX_RESOURCES = 500;

export interface Template {
  readonly Resources: Resources;
  readonly Outputs: Record<string, Output>;
}

/** Everything but what osls makes of the functions: themselves, their log groups and their triggers. */
export function stackTemplate(installation: Installation): Template {
  checkFleet(installation);
  const functions = stackFunctions(installation);
  const Resources: Resources = Object.assign(
    tableResources(installation),
    routingResources(installation),
    outsideEventResources(installation),
    ...functions.map((entry) => functionRole(installation, entry)),
    podRole(installation),
    alarmResources(installation),
    dashboardResources(installation),
  );
  const Outputs: Record<string, Output> = {
    BusName: { Description: "The bus that carries the requests", Value: installation.names.bus },
    TableName: { Description: "The table, which outlives the stack", Value: installation.names.table },
    AlarmTopicArn: { Description: "Where the alarms go", Value: alarmTopic(installation) },
  };
  for (const [id, { Type }] of Object.entries(Resources)) {
    if (Type === "AWS::IAM::Role") Outputs[`${id}Arn`] = { Description: "An IAM role", Value: arnOf(id) };
  }
  return { Resources, Outputs };
}

function changed(resources: Resources, id: string, change: (resource: Resource) => Partial<Resource>): void {
  const resource = resources[id];
  if (resource === undefined) throw new Error(`osls did not compile ${id}. Use osls 4.`);
  resources[id] = { ...resource, ...change(resource) };
}

/** Adds the stack to the template that osls has compiled, and sets what osls has no option for. */
export function completeTemplate(compiled: Template, installation: Installation): void {
  const { Resources, Outputs } = stackTemplate(installation);
  Object.assign(compiled.Resources, Resources);
  // osls would export each under the service and the stage alone, which a second cluster's stack shares.
  for (const [id, output] of Object.entries({ ...compiled.Outputs, ...Outputs })) {
    compiled.Outputs[id] = { ...output, Export: { Name: `${installation.names.stack}:${id}` } };
  }

  // The bus accepts and drops an event that no rule matches, so no function learns of a shard before its rule.
  const rules = installation.settings.shards.map(({ name }) => shardIds(name).rule);
  const table = Object.keys(tableResources(installation));
  const { kmsKeyArn } = installation.config.aws;
  for (const { id } of stackFunctions(installation)) {
    const accessEntry = [`${id}AccessEntry`].filter((entry) => entry in Resources);
    changed(compiled.Resources, `${id}LambdaFunction`, () => ({
      DependsOn: [`${id}LogGroup`, ...table, ...accessEntry, ...rules],
    }));
    if (kmsKeyArn === undefined) continue;
    changed(compiled.Resources, `${id}LogGroup`, ({ Properties }) => ({
      Properties: { ...Properties, KmsKeyId: kmsKeyArn },
    }));
  }
}

/** Leaves out alarms rather than refuse a stack that fits without them. Gives a warning if it did. */
export function makeRoom({ Resources }: Template, installation: Installation): string | undefined {
  const excess = Math.max(Object.keys(Resources).length - MAX_RESOURCES, 0);
  const dropped = optionalAlarms(installation)
    .filter((id) => id in Resources)
    .slice(0, excess);
  if (dropped.length === 0) return undefined;
  const alarms = dropped.map((id) => Resources[id]?.Properties.AlarmName);
  for (const id of dropped) delete Resources[id];
  return `A stack holds ${MAX_RESOURCES} resources, so these alarms are left out: ${alarms.join(", ")}. Use fewer shards to have them.`;
}

/** CloudFormation would say so only after the upload, and in its own terms. */
export function checkSize({ Resources }: Template, { path, settings }: Installation): void {
  const ids = Object.keys(Resources);
  if (ids.length <= MAX_RESOURCES) return;
  const entries = ids.filter((id) => Resources[id]?.Type === "AWS::EKS::AccessEntry").length;
  if (settings.fleet !== undefined && ids.length - entries <= MAX_RESOURCES) {
    throw new UsageError(
      "STACK_TOO_LARGE",
      `${path}: with ${entries} access entries, one for each function in each cluster, the stack has ${ids.length} resources, ` +
        `and CloudFormation allows ${MAX_RESOURCES}. Use fewer shards, or give the clusters a roleArn, which needs one entry in each.`,
    );
  }
  const first = logicalName(settings.shards[0]?.name ?? "");
  const ofFirst = new RegExp(`^(Shard|Reconcile)${first}[A-W]`);
  const perShard = ids.filter((id) => ofFirst.test(id)).length;
  const most = settings.shards.length - Math.ceil((ids.length - MAX_RESOURCES) / perShard);
  throw new UsageError(
    "STACK_TOO_LARGE",
    `${path}: ${settings.shards.length} shards make ${ids.length} resources, and a CloudFormation stack holds ` +
      `${MAX_RESOURCES}. Use at most ${most} shards, and raise their concurrency instead.`,
  );
}
