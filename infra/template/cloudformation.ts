import { createHash } from "node:crypto";

export interface Resource {
  readonly Type: string;
  readonly Properties: Record<string, unknown>;
  readonly DependsOn?: readonly string[];
  readonly DeletionPolicy?: string;
  readonly UpdateReplacePolicy?: string;
}

/** By logical ID. */
export type Resources = Record<string, Resource>;

export interface Output {
  readonly Description: string;
  readonly Value: unknown;
  readonly Export?: { readonly Name: string };
}

export interface Statement {
  readonly Effect: "Allow" | "Deny";
  readonly Action: string | readonly string[];
  readonly Resource?: unknown;
  readonly Principal?: unknown;
  readonly Condition?: object;
}

export const ACCOUNT = ref("AWS::AccountId");

export function ref(id: string): object {
  return { Ref: id };
}

export function arnOf(id: string): object {
  return { "Fn::GetAtt": [id, "Arn"] };
}

/** An ARN in the stack's account and region. Unlike `arnOf` it makes no dependency, and so no cycle. */
export function localArn(service: string, resource: string): object {
  return { "Fn::Sub": `arn:\${AWS::Partition}:${service}:\${AWS::Region}:\${AWS::AccountId}:${resource}` };
}

export function allow(Action: Statement["Action"], Resource: unknown): Statement {
  return { Effect: "Allow", Action, Resource };
}

export function policy(statements: readonly Statement[]): object {
  return { Version: "2012-10-17", Statement: statements };
}

/** Logical IDs take only letters and digits, so a hash keeps `a-b` apart from `ab`. */
export function logicalName(shard: string): string {
  const letters = shard.replaceAll("-", "");
  const name = letters.charAt(0).toUpperCase() + letters.slice(1);
  return letters === shard ? name : `${name}X${createHash("sha256").update(shard).digest("hex").slice(0, 8)}`;
}

/** A changed logical ID makes CloudFormation create a second resource of the same name, and fail. */
export function shardIds(shard: string): Record<"queue" | "deadLetters" | "rule" | "function", string> {
  const name = logicalName(shard);
  return {
    queue: `Shard${name}Queue`,
    deadLetters: `Shard${name}DeadLetters`,
    rule: `Shard${name}Rule`,
    function: `Reconcile${name}`,
  };
}

export const BUS = "Bus";
export const TABLE_ID = "Table";
