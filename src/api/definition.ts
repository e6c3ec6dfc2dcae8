// What the definitions of a handler and of a policy share.
import { ShardloopError } from "../base/errors.ts";
import type { IamStatement } from "./permissions.ts";

/** A list, or a function of the options that gives one. */
export type ByOptions<Options, T> = readonly T[] | { method(options: Options): readonly T[] }["method"];

export type IamDeclaration<Options> =
  | readonly IamStatement[]
  | { method(options: Options, where: { readonly clusterName: string }): readonly IamStatement[] }["method"];

export function requireHandlerName(name: string): void {
  if (!/^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name ?? "")) {
    throw new ShardloopError(
      "HANDLER_INVALID",
      `${JSON.stringify(name)} cannot name a handler. Use up to 63 lower-case letters, digits and dashes.`,
    );
  }
}
