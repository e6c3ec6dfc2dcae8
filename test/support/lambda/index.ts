// The packaged stack under conditions at least as hard as Lambda's. Use it in place of `deployLocally`:
//
//   stack = await deployHarshly({ moto, templatePath });
//   afterAll(() => stack?.stop());   // rejects if IAM would have refused any call of any function
//
// Every function runs under AWS's own runtime client with 1,024 file descriptors. It is frozen whenever it is
// idle, and wakes to find each of its sockets dead.
import { join } from "node:path";
import type { InstanceRuntime } from "../../../src/sandbox/aws/lambda.ts";
import { deployLocally, type LocalStack, type LocalStackOptions } from "../../../src/sandbox/aws/stack.ts";
import { refusalsOf } from "./iam.ts";
import { findRuntimeClient } from "./runtime-client.ts";

// A frozen process cannot notice that its parent has gone, so another in its group waits for the end of its input.
const SHELL = `
ulimit -n 1024
exec 9<&0
(read _ <&9; kill -s KILL -- -$$) >/dev/null 2>&1 3>&- &
exec "$@" 9<&-`;

export async function harshRuntime(): Promise<InstanceRuntime> {
  const client = await findRuntimeClient();
  const lambdaFlags = ["--no-experimental-require-module", "--no-experimental-detect-module"];
  // No instance lives long enough to repay optimising.
  const quickFlags = ["--no-opt", "--no-maglev", "--single-threaded-gc"];
  const script = [join(import.meta.dirname, "bootstrap.cjs"), client];
  return {
    command: (node, flags) => [
      "/bin/sh",
      "-c",
      SHELL,
      "sh",
      node,
      ...flags,
      ...lambdaFlags,
      ...quickFlags,
      ...script,
    ],
    freezes: true,
  };
}

export async function deployHarshly(options: LocalStackOptions): Promise<LocalStack> {
  const { calls } = options.moto.proxy;
  const first = calls.length;
  const stack = await deployLocally({ ...options, runtime: await harshRuntime() });
  const stop = stack.stop.bind(stack);
  stack.stop = async () => {
    await stop();
    const refusals = await refusalsOf(stack.template, calls.slice(first));
    if (refusals.length > 0) throw new Error(`IAM would refuse these:\n${refusals.join("\n")}`);
  };
  return stack;
}
