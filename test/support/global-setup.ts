import type { TestProject } from "vitest/node";
import { cfnLint, motoServer, node24 } from "../../src/sandbox/aws/programs.ts";
import { findProgram, type Program } from "../../src/testing/programs/find.ts";
import * as kubernetes from "../../src/testing/programs/kubernetes.ts";
import { findRuntimeClient } from "./lambda/runtime-client.ts";
import { findPostgres } from "./postgres.ts";

/** Installs what is missing before any test's deadline starts. Workers inherit the variables that it sets. */
export default async function setup({ vitest }: TestProject) {
  const runs = (files: RegExp) => vitest.state.getPaths().some((path) => files.test(path));
  if (!runs(/\.server\.test\.ts$|\/examples\//)) return;
  // A program that cannot be had fails the tests that need it, with this message, and no others.
  const find = (program: Program) => findProgram(program).catch((error) => console.error(error.message));
  for (const program of [...Object.values(kubernetes), motoServer, node24]) await find(program);
  await findRuntimeClient().catch((error) => console.error(error.message));
  await findPostgres().catch((error) => console.error(error.message));
  // Asking cfn-lint for its version takes over a second, so it is asked once.
  if (runs(/\/infra\/package\./)) process.env.TEST_CFN_LINT = (await find(cfnLint)) ?? "";
}
