import { alarmResources } from "../../infra/template/alarms.ts";
import { forwarderMemoryMb } from "../../src/config/forwarder.ts";
import { PERIODS_BETWEEN_LOOKS } from "../../src/engine/records/checkpoint.ts";
import { HEARTBEATS_PER_CHECK } from "../../src/runtime/aws/bus-guard.ts";
import { HEARTBEAT_MS } from "../../src/runtime/aws/fleet/forwarders.ts";
import { RECONNECT_AFTER_MS } from "../../src/runtime/aws/host/cluster.ts";
import { RULE_CHECK_INTERVAL_MS } from "../../src/runtime/aws/host/rules.ts";
import { REQUESTS_PER_MESSAGE } from "../../src/runtime/aws/resync-sender.ts";
import { FLEET_SIZE, type FleetMeasurements } from "./fleet.ts";
import type { Measurements } from "./functions.ts";
import { READ_UNIT_BYTES } from "./recorder.ts";
import type { Sample } from "./rig.ts";
import { table } from "./table.ts";

/** List prices in us-east-1, in US dollars, before free tiers. */
const PRICE = {
  event: 1e-6,
  sqsRequest: 0.4e-6,
  invocation: 0.2e-6,
  gbSecond: 0.0000133334,
  writeUnit: 0.625e-6,
  readUnit: 0.125e-6,
  logByte: 0.5 / 2 ** 30,
  metric: 0.3,
  /** For each metric that an alarm reads. */
  alarm: 0.1,
  key: 1,
  keyRequest: 3e-6,
  secret: 0.4,
  /** The table, and its point-in-time recovery. */
  storedByte: (0.25 + 0.2) / 2 ** 30,
  storedLogByte: 0.03 / 2 ** 30,
  /** For each trail after an account's first. */
  managementEvent: 2e-5,
};

const SQS_BATCH = 10;
const MONTH_SECONDS = 730 * 3600;
const MONTH_MINUTES = MONTH_SECONDS / 60;
const MONTH_DAYS = MONTH_SECONDS / 86_400;

// Assumed, since no emulator shows them.
const IDLE_POLLS_PER_SECOND = 5 / 20;
/** Lambda's own START, END and REPORT lines. */
const PLATFORM_LOG_BYTES = 350;
/** A pod that stands by reads the lease this often. */
const STANDBY_READS_PER_SECOND = 1 / 2.5;
/** A successor lists while its predecessor still runs: about 20 s in every 13 minutes. */
const TENURE_SECONDS = 780;
const FORWARD_OVERLAP = 1 + 20 / TENURE_SECONDS;
const HEARTBEAT_SECONDS = 5;
/** At its start, and at each heartbeat of the 50 s or so in which it expects a successor. */
const BUS_CHECKS_PER_TENURE = 11;
/** DynamoDB and SQS each ask KMS again after five minutes. */
const KEY_PERIODS = MONTH_SECONDS / 300;
/** Two for each of a queue's three senders, and one for its reader. */
const KEY_REQUESTS_PER_QUEUE = 7;
/** DynamoDB asks KMS for each connection. */
const TABLE_CONNECTIONS_PER_FUNCTION = 2;
/** DynamoDB bills this much more for each item. */
const ITEM_OVERHEAD_BYTES = 100;

interface Cluster {
  readonly name: string;
  readonly shards: number;
  readonly canaries: number;
  readonly quotas: number;
  readonly podsEndedDaily: number;
}

const CLUSTERS: readonly Cluster[] = [
  { name: "Idle", shards: 1, canaries: 0, quotas: 0, podsEndedDaily: 0 },
  { name: "Small", shards: 1, canaries: 50, quotas: 20, podsEndedDaily: 1000 },
  { name: "Medium", shards: 3, canaries: 500, quotas: 200, podsEndedDaily: 20_000 },
  { name: "Large", shards: 8, canaries: 5000, quotas: 2000, podsEndedDaily: 300_000 },
];
const CHANGES_PER_CANARY_DAILY = 10;
const DELETIONS_PER_CANARY_MONTHLY = 0.1;

const SERVICES = [
  "DynamoDB writes",
  "DynamoDB reads",
  "DynamoDB storage and backups",
  "EventBridge",
  "SQS",
  "Lambda, reconcile and resync",
  "Lambda, forward",
  "Logs",
  "Metrics and alarms",
  "KMS",
] as const;
const CAUSES = ["fixed", "resync", "changes"] as const;

interface Charge {
  readonly service: (typeof SERVICES)[number] | "CloudTrail";
  readonly cause: (typeof CAUSES)[number];
  readonly dollars: number;
}

interface Variant {
  /** As if the store compressed nothing. */
  readonly plain?: boolean;
  readonly resyncPeriodMs?: number;
  readonly forwarderInCluster?: boolean;
  /** With `aws.metrics: false`, and a topic of the user's. */
  readonly frugal?: boolean;
  /** With `aws.kmsKeyArn`. */
  readonly ownKey?: boolean;
  /** In an account whose free copy of management events goes to another trail. */
  readonly secondTrail?: boolean;
  /** So many clusters share the stack, and each invocation of a worker takes this much more. */
  readonly fleet?: { readonly size: number; readonly surcharge: Sample };
}

/** The sum of the samples, each times its weight. */
function combined(...terms: (readonly [weight: number, sample: Sample])[]): Sample {
  const total: Record<string, number> = {};
  for (const [weight, sample] of terms)
    for (const [name, amount] of Object.entries({ invocations: 1, ...sample }))
      total[name] = (total[name] ?? 0) + weight * amount;
  return total;
}

/** How many groups of this size it takes, on average, when the number of items is random with this mean. */
function groupsFor(mean: number, size: number): number {
  let [chance, groups] = [Math.exp(-mean), 0];
  for (let items = 1; items < 10 * (mean + 10); items++) {
    chance *= mean / items;
    groups += chance * Math.ceil(items / size);
  }
  return groups;
}

/** A month's calls that CloudTrail records, with one warm instance of each function that has work. */
function managementEvents({ shards, canaries, quotas, podsEndedDaily }: Cluster): number {
  const changes = (canaries * CHANGES_PER_CANARY_DAILY + podsEndedDaily) * MONTH_DAYS;
  const tenures = MONTH_SECONDS / TENURE_SECONDS;
  const whenBusy =
    MONTH_SECONDS / (HEARTBEATS_PER_CHECK * HEARTBEAT_SECONDS) + tenures * BUS_CHECKS_PER_TENURE;
  const busChecks = Math.min(tenures + changes, whenBusy);
  const ruleChecks = (2 * shards * MONTH_SECONDS * 1000) / RULE_CHECK_INTERVAL_MS;
  const warm = 1 + (canaries + quotas > 0 ? shards : 0);
  const clusterLookups = tenures + (warm * MONTH_SECONDS * 1000) / RECONNECT_AFTER_MS;
  return busChecks + ruleChecks + clusterLookups;
}

function monthlyCharges(measured: Measurements, cluster: Cluster, variant: Variant = {}): Charge[] {
  const { canary, quota, items, resync, forward, installation } = measured;
  const { plain = false, resyncPeriodMs = installation.settings.resyncPeriodMs } = variant;
  const [perMs, forwardPerMs] = [
    installation.config.aws.memoryMb,
    forwarderMemoryMb(installation.config.forwarder, installation.settings.fleet),
  ].map((memoryMb) => (PRICE.gbSecond * memoryMb) / 1024 / 1000) as [number, number];
  const clusters = variant.fleet?.size ?? 1;
  const charges: Charge[] = [];
  let cause: Charge["cause"] = "fixed";
  const charge = (service: Charge["service"], dollars: number): unknown =>
    charges.push({ service, cause, dollars: dollars * (cause === "fixed" ? 1 : clusters) });
  const storeCalls = (times: number, sample: Sample): void => {
    charge(
      "DynamoDB writes",
      times * (sample[plain ? "plainWriteUnits" : "writeUnits"] ?? 0) * PRICE.writeUnit,
    );
    charge("DynamoDB reads", times * (sample[plain ? "plainReadUnits" : "readUnits"] ?? 0) * PRICE.readUnit);
  };
  const invocations = (
    times: number,
    sample: Sample,
    service: Charge["service"] = "Lambda, reconcile and resync",
  ): void => {
    storeCalls(times, sample);
    const rate = service === "Lambda, forward" ? forwardPerMs : perMs;
    charge(service, times * ((sample.invocations ?? 1) * PRICE.invocation + sample.billedMs! * rate));
    charge(
      "Logs",
      times *
        (sample.logBytes! + (sample.invocations ?? 1) * PLATFORM_LOG_BYTES) *
        (PRICE.logByte + (PRICE.storedLogByte * installation.config.aws.logRetentionDays) / MONTH_DAYS),
    );
  };
  /** With no batching window, each message may be received and deleted by an invocation of its own. */
  const deliveries = (times: number, sample: Sample): void => {
    invocations(times, sample);
    if (variant.fleet) invocations(times * (sample.invocations ?? 1), variant.fleet.surcharge);
    charge("SQS", times * (2 * (sample.invocations ?? 1) + (sample.SendMessage ?? 0)) * PRICE.sqsRequest);
  };
  const changes = (count: number, sample: Sample): void => {
    const events = count * (sample.events ?? 1);
    charge("EventBridge", events * PRICE.event);
    charge("SQS", events * PRICE.sqsRequest);
    deliveries(count, sample);
  };

  const shards = Array.from({ length: cluster.shards }, (_, n) => ({
    ...installation.settings.shards[0]!,
    name: `shard${n}`,
  }));
  const { config, settings } = installation;
  const runIn = variant.forwarderInCluster ? "cluster" : "lambda";
  const alarms = { ...config.aws.alarms, topicArn: "yours" };
  const aws = variant.frugal ? { ...config.aws, metrics: false, alarms } : config.aws;
  const resources = alarmResources({
    ...installation,
    config: { ...config, aws, forwarder: { ...config.forwarder, runIn } },
    settings: { ...settings, shards },
  });
  const count = (type: string): number => Object.values(resources).filter(({ Type }) => Type === type).length;
  // Only the function reports its capacity.
  const metrics = aws.metrics ? measured.metrics - Number(runIn === "cluster") : 0;
  const alarmed = Object.values(resources)
    .filter(({ Type }) => Type === "AWS::CloudWatch::Alarm")
    .flatMap(
      ({ Properties }) => (Properties.Metrics as any[])?.filter(({ MetricStat }) => MetricStat) ?? Properties,
    );
  charge("Metrics and alarms", metrics * PRICE.metric + alarmed.length * PRICE.alarm);
  // A key of the user's takes the place of the topic's.
  charge("KMS", count("AWS::KMS::Key") * PRICE.key);
  if (variant.ownKey) {
    const requests =
      cluster.shards * KEY_REQUESTS_PER_QUEUE + (cluster.shards + 2) * TABLE_CONNECTIONS_PER_FUNCTION;
    charge("KMS", KEY_PERIODS * requests * PRICE.keyRequest);
  }
  if (variant.secondTrail) charge("CloudTrail", managementEvents(cluster) * PRICE.managementEvent);
  const storedBytes =
    cluster.canaries * items.canary.stored! +
    cluster.quotas * items.quota.stored! +
    (cluster.canaries + cluster.quotas) * (items.history.stored! + 2 * ITEM_OVERHEAD_BYTES);
  charge("DynamoDB storage and backups", clusters * storedBytes * PRICE.storedByte);
  charge("SQS", cluster.shards * IDLE_POLLS_PER_SECOND * MONTH_SECONDS * PRICE.sqsRequest);
  invocations(MONTH_MINUTES, resync.idle);
  storeCalls(MONTH_SECONDS, forward.perSecond);
  if (variant.forwarderInCluster) storeCalls(MONTH_SECONDS, { readUnits: STANDBY_READS_PER_SECOND });
  else {
    charge("Lambda, forward", MONTH_SECONDS * 1000 * FORWARD_OVERLAP * forwardPerMs);
    invocations(MONTH_MINUTES, forward.notNeeded, "Lambda, forward");
  }

  cause = "resync";
  const resyncs = (MONTH_SECONDS * 1000) / (PERIODS_BETWEEN_LOOKS * resyncPeriodMs);
  const objects = cluster.canaries + cluster.quotas;
  const perShardAndRun = (objects * resyncs) / MONTH_MINUTES / cluster.shards;
  const groups = (size: number): number => MONTH_MINUTES * cluster.shards * groupsFor(perShardAndRun, size);
  charge("SQS", groups(SQS_BATCH * REQUESTS_PER_MESSAGE) * PRICE.sqsRequest);
  // The scan of every minute, and the walk of every period.
  const scans = MONTH_MINUTES + (MONTH_SECONDS * 1000) / resyncPeriodMs;
  for (const [count, { resync1, resyncFull }, size] of [
    [cluster.canaries, canary, items.canary],
    [cluster.quotas, quota, items.quota],
  ] as const) {
    if (count === 0) continue;
    const messages = (groups(REQUESTS_PER_MESSAGE) * count) / objects;
    const fullness = (count * resyncs - messages) / messages / (REQUESTS_PER_MESSAGE - 1);
    deliveries(messages, combined([1 - fullness, resync1], [fullness, resyncFull]));
    const bytes = size[plain ? "plain" : "stored"]!;
    charge("DynamoDB reads", ((count * scans * bytes) / READ_UNIT_BYTES) * PRICE.readUnit);
    charge("Lambda, reconcile and resync", count * scans * resync.msPerCheckpoint * perMs);
  }
  const pods = cluster.podsEndedDaily * MONTH_DAYS;
  const afterChange = pods && cluster.quotas * resyncs * (1 - Math.exp(-pods / (cluster.quotas * resyncs)));
  // The first resync after a change costs more only if it ends in a claim.
  if (quota.resyncAfterChange.writeUnits)
    deliveries(
      afterChange / REQUESTS_PER_MESSAGE,
      combined([1, quota.resyncAfterChange], [-1, quota.resyncFull]),
    );

  cause = "changes";
  changes(cluster.canaries * CHANGES_PER_CANARY_DAILY * MONTH_DAYS, canary.changed);
  changes(cluster.canaries * DELETIONS_PER_CANARY_MONTHLY, canary.deletion1);
  changes(pods, quota.podEnded);
  return charges;
}

export function podCost(measured: Measurements): string {
  const cluster = { ...CLUSTERS[0]!, podsEndedDaily: 1e6 / MONTH_DAYS };
  const charges = monthlyCharges(measured, cluster).filter(({ cause }) => cause === "changes");
  const sum = (some: readonly Charge[]): string =>
    some.reduce((total, { dollars }) => total + dollars, 0).toFixed(2);
  const parts = SERVICES.map((name) => `${name} ${sum(charges.filter(({ service }) => service === name))}`);
  return `A million pods that end: $${sum(charges)} (${parts.filter((part) => !part.endsWith(" 0.00")).join("; ")})`;
}

/** In dollars, for a million. A function URL has no price of its own. */
export function reviewCost({ config: { aws } }: Measurements["installation"], sample: Sample): string {
  const { billedMs = 0, readUnits = 0, writeUnits = 0, logBytes = 0 } = sample;
  const perLogByte = PRICE.logByte + (PRICE.storedLogByte * aws.logRetentionDays) / MONTH_DAYS;
  const each =
    PRICE.invocation +
    ((Math.ceil(billedMs) / 1000) * PRICE.gbSecond * aws.memoryMb) / 1024 +
    readUnits * PRICE.readUnit +
    writeUnits * PRICE.writeUnit +
    (logBytes + PLATFORM_LOG_BYTES) * perLogByte;
  return (each * 1e6).toFixed(2);
}

const FLEET_TARGET_DOLLARS = 2;

/** Each cluster is the small one of the table. The stack's fixed part is the fleet's own, as it was counted. */
export function fleetCost(single: Measurements, fleet: FleetMeasurements): string {
  const { forward, idleResync, changed, installation } = fleet;
  // An idle cluster saves no cursor. At most, each handler saves its own at each heartbeat.
  const cursorsPerSecond = (FLEET_SIZE * installation.settings.handlers.length * 1000) / HEARTBEAT_MS;
  const measured = {
    ...single,
    installation,
    metrics: single.metrics + 1,
    resync: { ...single.resync, idle: idleResync },
    forward: {
      perSecond: combined([1, forward.perSecond], [cursorsPerSecond, { writeUnits: 1 }]),
      notNeeded: combined(
        [1, forward.notNeeded],
        [60 / TENURE_SECONDS, { ...forward.start, invocations: 0 }],
      ),
    },
  };
  const difference = Object.entries(combined([1, changed], [-1, single.canary.changed]));
  const surcharge = Object.fromEntries(difference.map(([name, more]) => [name, Math.max(more, 0)]));
  const charges = monthlyCharges(measured, CLUSTERS[1]!, { fleet: { size: FLEET_SIZE, surcharge } });
  const sum = (some: readonly Charge[]): number => some.reduce((total, { dollars }) => total + dollars, 0);
  const each = (sum(charges) + PRICE.secret) / FLEET_SIZE;
  const parts = SERVICES.map(
    (name) => `${name} ${sum(charges.filter(({ service }) => service === name)).toFixed(2)}`,
  );
  return [
    `${FLEET_SIZE} small clusters: $${each.toFixed(2)} a cluster a month (under ${FLEET_TARGET_DOLLARS}: ${each < FLEET_TARGET_DOLLARS ? "met" : "MISSED"})`,
    `  In all: ${parts.join("; ")}; secret ${PRICE.secret.toFixed(2)}`,
    `  forward's peak: ${forward.peakMemoryMb} MiB; an idle resync: ${Math.round(idleResync.billedMs!)} billed ms`,
  ].join("\n");
}

export function costTable(measured: Measurements): string {
  const row = (
    title: string,
    counts: (charge: Charge) => boolean = () => true,
    variant?: Variant,
  ): string[] => [
    title,
    ...CLUSTERS.map((cluster) =>
      monthlyCharges(measured, cluster, variant)
        .filter(counts)
        .reduce((sum, { dollars }) => sum + dollars, 0)
        .toFixed(2),
    ),
  ];
  const assumed = (title: string, key: keyof Cluster): string[] => [
    title,
    ...CLUSTERS.map((cluster) => cluster[key].toLocaleString("en")),
  ];
  return table(
    ["US dollars a month", ...CLUSTERS.map(({ name }) => name)],
    [
      assumed("*Shards*", "shards"),
      assumed("*Canaries*", "canaries"),
      assumed("*Quotas*", "quotas"),
      assumed("*Pods that end in a day*", "podsEndedDaily"),
      ...SERVICES.map((name) => row(name, ({ service }) => service === name)),
      row("**Total**"),
      ...CAUSES.map((name) => row(`Of which ${name}`, ({ cause }) => cause === name)),
      row("Total with `resync.period: 1h`", undefined, { resyncPeriodMs: 3_600_000 }),
      row("Total with the forwarder in the cluster", undefined, { forwarderInCluster: true }),
      row("The same, with no metrics and your own topic", undefined, {
        forwarderInCluster: true,
        frugal: true,
      }),
      row("Total with `aws.kmsKeyArn`", undefined, { ownKey: true }),
      row("Total with a second CloudTrail trail", undefined, { secondTrail: true }),
      row("Total without compression", undefined, { plain: true }),
    ],
  );
}
