import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import * as z from "zod";
import { systemClock } from "../../base/clock.ts";
import { ShardloopError } from "../../base/errors.ts";
import type { ItemKey, Store } from "../../engine/index.ts";
import { type RecordKey, readRecord, updateRecord } from "../../engine/index.ts";
import type { DirectoryGuard } from "./directory-guard.ts";

// The shortest limit among the platforms, less the terminating NUL.
const MAX_SOCKET_PATH_BYTES = 103;

const ownerSchema = z.object({ pid: z.int(), socket: z.string() });

type Owner = z.infer<typeof ownerSchema>;

const key: RecordKey<Owner> = { partition: "control", id: "process", schema: ownerSchema };

export function isLockRecord({ partition, id }: ItemKey): boolean {
  return partition === key.partition && id === key.id;
}

function socketPath(directory: string): string {
  const name = `run-${randomUUID().slice(0, 8)}.sock`;
  if (process.platform === "win32") return `\\\\.\\pipe\\shardloop-${name}`;
  return Buffer.byteLength(resolve(directory, name)) <= MAX_SOCKET_PATH_BYTES
    ? name
    : join(tmpdir(), `shardloop-${name}`);
}

function answers(path: string): Promise<boolean> {
  return new Promise((settle) => {
    const socket = connect(path, () => {
      socket.destroy();
      settle(true);
    });
    socket.on("error", ({ code }: NodeJS.ErrnoException) =>
      settle(code !== "ENOENT" && code !== "ECONNREFUSED"),
    );
  });
}

/** A socket among the temporary files may be another container's, so its silence proves nothing. */
export async function isAbandoned(store: Store, directory: string): Promise<boolean> {
  const owner = await readRecord(store, key);
  if (owner === undefined || isAbsolute(owner.socket)) return false;
  return !(await answers(resolve(directory, owner.socket)));
}

/**
 * Makes this process the directory's only engine, and returns the function that ends that. The
 * proof of life is a listening socket: the kernel closes it on any death, and unlike a pid it is
 * never reused, not even by the next container.
 */
export async function lockDirectory(
  store: Store,
  directory: string,
  guard?: DirectoryGuard,
): Promise<() => Promise<void>> {
  const self: Owner = { pid: process.pid, socket: socketPath(directory) };
  const server = createServer((socket) => socket.destroy()).unref();
  await new Promise<void>((listening, failed) =>
    server.on("error", failed).listen(resolve(directory, self.socket), listening),
  );
  const unlock = (): Promise<void> => new Promise((closed) => server.close(() => closed()));
  try {
    // Without it a second engine could start. One among the temporary files is not ours to rely on.
    if (!isAbsolute(self.socket)) guard?.include(resolve(directory, self.socket));
    for (let owner = await readRecord(store, key); owner?.socket !== self.socket; ) {
      const previous = owner;
      if (previous !== undefined) {
        const path = resolve(directory, previous.socket);
        if (await answers(path)) {
          throw new ShardloopError(
            "STATE_DIR_IN_USE",
            `Another shardloop (process ${previous.pid}) is already running on the state directory ${directory}. ` +
              "Stop it, or give this one its own --state-dir.",
          );
        }
        if (/run-[0-9a-f]{8}\.sock$/.test(path)) await rm(path, { force: true }).catch(() => {});
      }
      const { stored } = await updateRecord({ store, clock: systemClock }, key, (current) => ({
        write: current?.socket === previous?.socket ? self : undefined,
        result: undefined,
      }));
      owner = stored?.value;
    }
    return unlock;
  } catch (error) {
    await unlock();
    throw error;
  }
}
