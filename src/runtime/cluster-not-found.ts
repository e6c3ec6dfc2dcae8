import { ShardloopError } from "../base/errors.ts";

/** For an entry that stands for a discovered cluster, while discovery has none of that name. */
export function clusterNotFound(name: string): ShardloopError {
  return new ShardloopError(
    "CLUSTER_NOT_FOUND",
    `Discovery has found no cluster named ${name}. If status shows that discovery is failing, mend that first. Otherwise check its tags, or say in its entry how to reach it.`,
  );
}
