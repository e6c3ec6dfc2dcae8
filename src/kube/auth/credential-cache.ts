import { createSecureContext, type SecureContext } from "node:tls";
import { unlessAborted } from "../../base/abort.ts";
import { messageOf, ShardloopError } from "../../base/errors.ts";
import type { Connection, Credentials } from "../connection.ts";
import { pemBlocksIn } from "./authorities.ts";

/** Credentials in the form that a request needs. */
export interface Identity {
  readonly authorization: string | undefined;
  /** The same object for as long as the client certificate is the same. */
  readonly secureContext: SecureContext;
  readonly credentials: Credentials;
}

/** A server that refuses everyone must not make every request run a plugin. */
const MIN_MS_BETWEEN_RENEWALS = 1000;

function authorizationOf({ token, basic }: Credentials): string | undefined {
  if (!token)
    return basic && `Basic ${Buffer.from(`${basic.username}:${basic.password}`).toString("base64")}`;
  if (/^[\x20-\x7e]+$/.test(token)) return `Bearer ${token}`;
  throw new ShardloopError(
    "KUBE_CREDENTIALS",
    "The token for the cluster holds a line break or a character outside ASCII. Check how it was copied.",
  );
}

export class CredentialCache {
  readonly #connection: Connection;
  readonly #closed: AbortSignal;
  #current: Identity | undefined;
  #loading: Promise<Identity> | undefined;
  #freshUntil = 0;
  #renewedAt = Number.NEGATIVE_INFINITY;

  constructor(connection: Connection, closed: AbortSignal) {
    this.#connection = connection;
    this.#closed = closed;
  }

  get(signal?: AbortSignal): Identity | Promise<Identity> {
    const current = this.#current;
    // The wall clock can step back, and the monotonic one stands still while a laptop sleeps.
    const fresh =
      current &&
      Date.now() < (current.credentials.expiresAt ?? Number.POSITIVE_INFINITY) &&
      performance.now() < this.#freshUntil;
    return fresh ? current : unlessAborted(this.#load(), signal);
  }

  /** After a 401: whether there now are other credentials to try. */
  async renew(refused: Identity, signal?: AbortSignal): Promise<boolean> {
    const due = this.#current === refused && performance.now() - this.#renewedAt > MIN_MS_BETWEEN_RENEWALS;
    if (due) this.#renewedAt = performance.now();
    const next = await (due || this.#loading ? unlessAborted(this.#load(), signal) : this.get(signal));
    return next.authorization !== refused.authorization || next.secureContext !== refused.secureContext;
  }

  #load(): Promise<Identity> {
    this.#loading ??= this.#fetch().finally(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  async #fetch(): Promise<Identity> {
    const credentials = (await this.#connection.credentials?.(this.#closed)) ?? {};
    this.#current = {
      credentials,
      authorization: authorizationOf(credentials),
      secureContext: this.#secureContext(credentials),
    };
    this.#freshUntil = performance.now() + (credentials.expiresAt ?? Number.POSITIVE_INFINITY) - Date.now();
    return this.#current;
  }

  #secureContext({ cert, key }: Credentials): SecureContext {
    const last = this.#current;
    if (last && last.credentials.cert === cert && last.credentials.key === key) return last.secureContext;
    const ca = this.#connection.tls?.ca;
    try {
      // Like kubectl, trust each authority by itself, even one that is no root.
      return createSecureContext({ ca: ca && pemBlocksIn(ca), allowPartialTrustChain: true, cert, key });
    } catch (error) {
      throw new ShardloopError(
        "KUBE_CREDENTIALS",
        `The client certificate or its key cannot be used (${messageOf(error)}). Check that both are PEM and belong together.`,
      );
    }
  }
}
