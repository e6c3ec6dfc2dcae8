import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { promisify } from "node:util";
import type { LocalFunction } from "../../src/sandbox/aws/lambda.ts";
import type { LocalStack } from "../../src/sandbox/aws/stack.ts";
import { OSLS_ENV } from "../support/cli.ts";
import { checkout, isolatedEnv } from "./checkout.ts";

/** Runs `osls package` on the config in a folder, with the checkout's plugin. Gives the template's path. */
export async function packageIn(cwd: string): Promise<string> {
  const { resolve } = createRequire(join(checkout, "package.json"));
  // osls takes a plugin by path only from inside the project.
  writeFileSync(
    join(cwd, "stack.cjs"),
    `module.exports = require(${JSON.stringify(resolve("shardloop/stack"))});`,
  );
  const project = { service: "shardloop", provider: { name: "aws" }, plugins: ["./stack.cjs"] };
  writeFileSync(join(cwd, "serverless.yml"), JSON.stringify(project));
  const args = [resolve("osls/bin/serverless.js"), "package"];
  await promisify(execFile)(process.execPath, args, { cwd, env: { ...isolatedEnv, ...OSLS_ENV, HOME: cwd } });
  return join(cwd, ".serverless", "cloudformation-template-update-stack.json");
}

/** `id` starts the function's logical ID. */
export function functionOf(stack: LocalStack, id: string): LocalFunction {
  const all = stack.template.all<{ FunctionName: string }>("AWS::Lambda::Function");
  return stack.function(all.find((one) => one.id === `${id}LambdaFunction`)!.FunctionName);
}
