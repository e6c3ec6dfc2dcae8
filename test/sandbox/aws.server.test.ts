import { expect, it } from "vitest";
import { awsRunner } from "../../src/sandbox/tour/aws.ts";
import { CHAPTERS } from "../../src/sandbox/tour/chapters/index.ts";
import { runCli } from "../support/cli.ts";

// This is also the one test that reaches the cluster by a kubeconfig in Secrets Manager.
it("plays every chapter of the tour through the packaged stack", { timeout: 300_000 }, async () => {
  const { code, stdout, stderr } = await runCli(["sandbox", "--aws", "-o", "json"], { asShipped: true });

  expect(code, stderr).toBe(0);
  expect(stderr).toContain("as Lambda bundles");
  const played = new Set(JSON.parse(stdout).repairs.map(({ handler }: any) => handler));
  expect([...played]).toEqual(
    CHAPTERS.filter(({ policy }) => awsRunner.servesAdmission || !policy).map(({ handler }) => handler),
  );
});
