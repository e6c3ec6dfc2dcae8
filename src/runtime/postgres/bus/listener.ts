import { onAbort } from "../../../base/abort.ts";
import { sleep, sleptThrough, systemClock } from "../../../base/clock.ts";
import type { Database } from "../database.ts";

const RECONNECT_MS = 1000;
const PING_MS = 5000;

/** Hears a channel's notifications on a connection of its own. They only make the bus prompt: it polls too. */
export class Listener {
  readonly #database: Database;
  readonly #channel: string;
  readonly #hear: (payload: string) => void;
  #isListening = false;

  constructor(database: Database, channel: string, hear: (payload: string) => void) {
    this.#database = database;
    this.#channel = channel;
    this.#hear = hear;
  }

  get isListening(): boolean {
    return this.#isListening;
  }

  /** Until the signal, or until it finds that a pooler stands in between. It never rejects. */
  async run(stop: AbortSignal): Promise<void> {
    while (!stop.aborted) {
      if ((await this.#listen(stop).catch(() => "broken")) === "pooled") return;
      await sleep(systemClock, RECONNECT_MS, stop);
    }
  }

  async #listen(stop: AbortSignal): Promise<"pooled" | "broken"> {
    const client = this.#database.newClient();
    const over = new AbortController();
    const forget = onAbort(stop, () => over.abort());
    client.on("end", () => over.abort()).on("notification", ({ payload = "" }) => this.#hear(payload));
    try {
      await client.connect();
      // A pooler greets its clients with a process id of its own making. It would lend this session to others.
      const { rows } = await client.query("SELECT pg_backend_pid() AS pid");
      if (!("processID" in client) || client.processID !== rows[0]?.pid) return "pooled";
      await client.query(`LISTEN ${client.escapeIdentifier(this.#channel)}`);
      this.#isListening = true;
      while (await sleptThrough(systemClock, PING_MS, over.signal)) await client.query("SELECT");
      return "broken";
    } finally {
      this.#isListening = false;
      forget();
      void client.end().catch(() => {});
    }
  }
}
