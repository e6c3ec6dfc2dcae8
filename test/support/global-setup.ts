import type { TestProject } from "vitest/node";
import { cfnLint, motoServer, node24 } from "../../src/sandbox/aws/programs.ts";
import { findProgram, type Program } from "../../src/testing/programs/find.ts";
import * as kubernetes from "../../src/testing/programs/kubernetes.ts";
import { joinCli } from "./joined-cli/index.ts";
import { findRuntimeClient } from "./lambda/runtime-client.ts";
import { findPostgres } from "./postgres.ts";

// A program that cannot be had fails the tests that need it, with this message, and no others.
const report = (error: Error) => console.error(error.message);

/** Installs what is missing before any test's deadline starts. */
async function findPrograms(withCfnLint: boolean) {
  const find = (program: Program) => findProgram(program).catch(report);
  for (const program of [...Object.values(kubernetes), motoServer, node24]) await find(program);
  await findRuntimeClient().catch(report);
  await findPostgres().catch(report);
  // Asking cfn-lint for its version takes over a second, so it is asked once.
  if (withCfnLint) process.env.TEST_CFN_LINT = (await find(cfnLint)) ?? "";
}

/** Workers inherit the variables that it sets. */
export default async function setup({ vitest }: TestProject) {
  const runs = (files: RegExp) => vitest.state.getPaths().some((path) => files.test(path));
  if (!runs(/\.server\.test\.ts$|\/examples\//)) return;
  const [removeCli] = await Promise.all([joinCli(), findPrograms(runs(/\/infra\/package\./))]);
  return removeCli;
}
