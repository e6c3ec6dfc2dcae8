import { DescribeClusterCommand, EKSClient, ListClustersCommand } from "@aws-sdk/client-eks";
import pMap from "p-map";
import { unlessAborted } from "../../../base/abort.ts";
import { systemClock } from "../../../base/clock.ts";
import { messageOf, ShardloopError } from "../../../base/errors.ts";
import { isLabel } from "../../../config/fleet.ts";
import type { Config } from "../../../config/schema.ts";
import type { Discover, FoundCluster } from "../../../engine/index.ts";
import { awsCall, clientConfig } from "../calls.ts";
import { CLUSTER_ACCESS_ACTIONS } from "../names.ts";
import { identityOf, type Tagged, withNames } from "./found-names.ts";
import type { Place, Roles } from "./roles.ts";
import { shuffled } from "./turns.ts";

const PLACES_AT_ONCE = 16;
/** EKS throttles each account and region by itself. */
const CALLS_AT_ONCE_IN_A_PLACE = 4;

interface Search {
  readonly tags: Readonly<Record<string, string>>;
  readonly roles: Roles;
  readonly last: readonly FoundCluster[];
  readonly signal: AbortSignal | undefined;
  /** Why a place, or a cluster in one, could not be looked at. */
  readonly failures: Set<string>;
}

function describePlace({ region, roleArn }: Place): string {
  return roleArn === undefined ? region : `${region} of ${roleArn.split(":")[4]}`;
}

async function listNames(client: EKSClient, place: Place, abortSignal?: AbortSignal): Promise<string[]> {
  const names: string[] = [];
  let nextToken: string | undefined;
  do {
    const listing = client.send(new ListClustersCommand({ nextToken }), { abortSignal });
    const page = await awsCall("eks:ListClusters", describePlace(place), listing);
    names.push(...(page.clusters ?? []));
    nextToken = page.nextToken ?? undefined;
  } while (nextToken);
  return names;
}

/** Empty unless the cluster has the tags. ListClusters cannot filter by them. */
async function describe(client: EKSClient, place: Place, name: string, search: Search): Promise<Tagged[]> {
  const eks = { name, ...place };
  const known = search.last.filter((one) => identityOf(one.eks) === identityOf(eks));
  try {
    const describing = client.send(new DescribeClusterCommand({ name }), { abortSignal: search.signal });
    const resource = `the EKS cluster ${name} in ${describePlace(place)}`;
    const { cluster } = await awsCall(CLUSTER_ACCESS_ACTIONS.eks, resource, describing);
    const { tags = {}, status } = cluster ?? {};
    // One that is being created is not yet down, and one that is being deleted no longer matters.
    const isServed = status !== "DELETING" && (cluster?.endpoint !== undefined || known.length > 0);
    if (!isServed || Object.entries(search.tags).some(([key, value]) => tags[key] !== value)) return [];
    const labels = Object.entries(tags).filter(([key, value]) => isLabel(key, value));
    return [{ eks, labels: Object.fromEntries(labels) }];
  } catch (error) {
    if (error instanceof ShardloopError && error.code === "AWS_NOT_FOUND") return [];
    search.failures.add(messageOf(error));
    return known;
  }
}

async function lookIn(place: Place, search: Search): Promise<Tagged[]> {
  const { roles, last, signal, failures } = search;
  let client: EKSClient | undefined;
  try {
    signal?.throwIfAborted();
    const eks = new EKSClient(clientConfig(await unlessAborted(roles.optionsFor(place), signal)));
    client = eks;
    const names = await listNames(eks, place, signal);
    const concurrency = CALLS_AT_ONCE_IN_A_PLACE;
    return (await pMap(names, (name) => describe(eks, place, name, search), { concurrency })).flat();
  } catch (error) {
    failures.add(
      signal?.aborted ? "Discovery ran out of time. List fewer regions or roles." : messageOf(error),
    );
    return last.filter(({ eks }) => identityOf(eks) === identityOf({ name: eks.name, ...place }));
  } finally {
    client?.destroy();
  }
}

/** Finds the EKS clusters that have the tags, with each role in each region. */
export function eksDiscovery(
  { discovery, clusters = [] }: Pick<Config, "discovery" | "clusters">,
  roles: Roles,
): Discover {
  const { tags = {}, regions = [], roleArns } = discovery?.eks ?? {};
  const places = regions.flatMap(
    (region): Place[] => roleArns?.map((roleArn) => ({ region, roleArn })) ?? [{ region }],
  );
  return async (last, signal) => {
    const search: Search = { tags, roles, last, signal, failures: new Set() };
    const found = new Map<Place, Tagged[]>();
    await pMap(
      shuffled(places, systemClock),
      async (place) => found.set(place, await lookIn(place, search)),
      {
        concurrency: PLACES_AT_ONCE,
      },
    );
    // In a fixed order, so that the same answers give the same record.
    const tagged = places.flatMap((place) => found.get(place) ?? []);
    const [first, ...others] = [...search.failures].sort();
    const error = others.length > 0 ? `${others.length + 1} calls failed, such as this one. ${first}` : first;
    return { clusters: withNames(tagged, last, clusters, error === undefined), error };
  };
}
