// LMDB's writer thread waits for JavaScript during a transaction, and process.exit waits for that thread.
// A process that exits just then would hang for good, with its state directory locked.

/** A commit takes milliseconds, unless the disk or another process is stuck. */
const PATIENCE_MS = 5000;

let underWay = 0;
let leave: (() => never) | undefined;

/** For when something else calls process.exit, or patience has run out. The store survives a kill. */
function killSelf(): void {
  process.kill(process.pid, "SIGKILL");
}

/** For work that the process cannot exit in the middle of. Once it is exiting, no more begins. */
export async function delayingExit<T>(work: () => Promise<T>): Promise<T> {
  if (leave !== undefined) return new Promise(() => {});
  if (underWay++ === 0) process.on("exit", killSelf);
  try {
    return await work();
  } finally {
    if (--underWay === 0) {
      process.off("exit", killSelf);
      exitIfAsked();
    }
  }
}

function exitIfAsked(): void {
  leave?.();
}

/** process.exit, as soon as no such work is under way. The first call's code counts. */
export function exitSoon(code: typeof process.exitCode = process.exitCode): void {
  leave ??= () => process.exit(code);
  if (underWay === 0) leave();
  setTimeout(leave, PATIENCE_MS);
}
