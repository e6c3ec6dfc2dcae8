import { createHash, randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, rm, stat, symlink, utimes } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { setTimeout as delay } from "node:timers/promises";

const HEARTBEAT_MS = 1000;
const ABANDONED_LOCK_MS = 15_000;
const ABANDONED_ATTEMPT_MS = 3_600_000;

/** Where an install lives. A changed recipe gets a new place, so it never meets an old install. */
export function cacheEntry(env: NodeJS.ProcessEnv, name: string, recipe: unknown): string {
  const root = env.SHARDLOOP_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "shardloop");
  const digest = createHash("sha256").update(JSON.stringify([process.platform, process.arch, recipe]));
  return resolve(root, `${name}-${digest.digest("hex").slice(0, 10)}`);
}

/**
 * Makes `entry` exist, whole or not at all. Environments cannot be moved, so each attempt fills a
 * directory of its own, and `entry` is a link to the first that finishes.
 */
export async function installOnce(
  entry: string,
  signal: AbortSignal | undefined,
  fill: (directory: string) => Promise<void>,
): Promise<void> {
  await mkdir(dirname(entry), { recursive: true });
  await whileLocked(`${entry}.lock`, signal, async () => {
    if (existsSync(entry)) return;
    await removeAbandoned(entry);
    const attempt = `${entry}.try-${randomBytes(4).toString("hex")}`;
    try {
      await fill(attempt);
      await symlink(basename(attempt), entry);
    } catch (error) {
      // An installer that was just killed may still be writing.
      await rm(attempt, { recursive: true, force: true, maxRetries: 5 });
      if (!existsSync(entry)) throw error;
    }
  });
}

async function removeAbandoned(entry: string): Promise<void> {
  // A link whose directory was deleted would be in the way.
  await rm(entry, { force: true });
  for (const name of await readdir(dirname(entry))) {
    const path = join(dirname(entry), name);
    if (path.startsWith(`${entry}.try-`) && (await ageOf(path)) > ABANDONED_ATTEMPT_MS) {
      await rm(path, { recursive: true, force: true });
    }
  }
}

/** The lock only saves double work: two holders at once are harmless. */
async function whileLocked(
  lock: string,
  signal: AbortSignal | undefined,
  work: () => Promise<void>,
): Promise<void> {
  while (!(await tryLock(lock))) {
    if ((await ageOf(lock)) > ABANDONED_LOCK_MS) await rm(lock, { recursive: true, force: true });
    else await delay(100, undefined, { signal });
  }
  const heartbeat = setInterval(() => utimes(lock, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  try {
    await work();
  } finally {
    clearInterval(heartbeat);
    await rm(lock, { recursive: true, force: true });
  }
}

async function tryLock(lock: string): Promise<boolean> {
  try {
    await mkdir(lock);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EEXIST") return false;
    throw error;
  }
}

async function ageOf(path: string): Promise<number> {
  const found = await stat(path).catch(() => undefined);
  return found === undefined ? 0 : Date.now() - found.mtimeMs;
}
