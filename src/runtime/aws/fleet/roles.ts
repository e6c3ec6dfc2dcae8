import type { Clock } from "../../../base/clock.ts";
import { ShardloopError } from "../../../base/errors.ts";
import type { EksCluster } from "../../../engine/index.ts";
import { awsError, type ClientOptions, clientConfig } from "../calls.ts";
import type { SigningIdentity } from "../eks-token.ts";
import { partitionOf } from "../partitions.ts";

/** The longest that a role can give a session which another role asks for. */
const SESSION_MS = 3_600_000;
/** Longer than a token is used, so none is signed with a session that ends before it. */
const RENEW_BEFORE_MS = 15 * 60_000;
/** While renewal fails, a session is used until it has this long left. */
const LEAST_LEFT_MS = 2 * 60_000;

/** An account, by a role in it or as the caller's own, and a region. */
export type Place = Pick<EksCluster, "region" | "roleArn">;

interface Session extends SigningIdentity {
  readonly expiration: Date;
}

/** The sessions of assumed roles, one for each role. They go by the wall clock, since a frozen function runs no timer. */
export class Roles {
  readonly #clock: Pick<Clock, "now">;
  readonly #caller: ClientOptions;
  readonly #sessions = new Map<string, Session>();
  readonly #asking = new Map<string, Promise<Session>>();

  constructor(clock: Pick<Clock, "now">, caller: ClientOptions = {}) {
    this.#clock = clock;
    this.#caller = caller;
  }

  /** For a client in that place. It rejects if the role is refused, which the client would blame on its own call. */
  async optionsFor({ region, roleArn }: Place): Promise<ClientOptions> {
    if (roleArn === undefined) return { ...this.#caller, region };
    const credentials = (): Promise<Session> => this.#session(roleArn, region);
    await credentials();
    return { ...this.#caller, region, credentials };
  }

  async #session(roleArn: string, region: string): Promise<Session> {
    const old = this.#sessions.get(roleArn);
    const leftMs = (): number => (old?.expiration.getTime() ?? 0) - this.#clock.now();
    // With more left than a session lasts, the clock has stepped back.
    if (old && leftMs() > RENEW_BEFORE_MS && leftMs() <= SESSION_MS) return old;
    const asking =
      this.#asking.get(roleArn) ?? this.#assume(roleArn, region).finally(() => this.#asking.delete(roleArn));
    this.#asking.set(roleArn, asking);
    try {
      return await asking;
    } catch (error) {
      if (old && leftMs() > LEAST_LEFT_MS) return old;
      throw error;
    }
  }

  async #assume(RoleArn: string, clusterRegion: string): Promise<Session> {
    const { AssumeRoleCommand, STSClient } = await import("./sts.ts");
    // The caller's own region is the one that its VPC has an endpoint for, and that its account has enabled.
    const own = this.#caller.region ?? process.env.AWS_REGION;
    const region = own && partitionOf(own).name === partitionOf(clusterRegion).name ? own : clusterRegion;
    const client = new STSClient(clientConfig({ ...this.#caller, region }));
    const askedAt = this.#clock.now();
    const input = { RoleArn, RoleSessionName: "shardloop", DurationSeconds: SESSION_MS / 1000 };
    const { Credentials } = await client
      .send(new AssumeRoleCommand(input))
      .catch((cause: unknown) => {
        const { code, message } = awsError("sts:AssumeRole", RoleArn, cause);
        const trust = code === "AWS_DENIED" ? " The role's trust policy must admit the caller too." : "";
        throw new ShardloopError(code, message + trust, { cause });
      })
      .finally(() => client.destroy());
    const { AccessKeyId = "", SecretAccessKey = "", SessionToken: sessionToken } = Credentials ?? {};
    // By this clock, and not by the reply's date, so that a difference between the two does not matter.
    const expiration = new Date(askedAt + SESSION_MS);
    const session = { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken, expiration };
    this.#sessions.set(RoleArn, session);
    return session;
  }
}
