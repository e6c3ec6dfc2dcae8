import { beforeAll } from "vitest";
import { envelopeSchema } from "../../events/envelope.ts";
import { busContract, storeContract } from "../contract/backend.ts";
import { aStack, receiveAll, useMoto } from "./support.ts";

const moto = useMoto();
let stack: Awaited<ReturnType<typeof aStack>>;

beforeAll(async () => {
  stack = await aStack(moto(), { shards: ["a", "b"] });
});

async function receive(shard: string) {
  const messages = await receiveAll(moto(), stack.names.shard(shard).queue);
  return messages.map(({ Body }) => envelopeSchema.parse(JSON.parse(Body!)).detail);
}

storeContract(() => stack.store);
busContract(() => ({ cluster: stack.cluster, bus: stack.bus, receive }));
