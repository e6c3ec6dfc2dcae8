// Steps of the guide that no emulator would miss.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { keyActionsFor } from "../support/lambda/needs.ts";
import { newDirectory, removeDirectories } from "./support.ts";

afterAll(removeDirectories);

const read = (path: string) => readFileSync(join(import.meta.dirname, "../..", path), "utf8");
const sectionOf = (page: string, heading: string) =>
  read(page).split(`# ${heading}\n`)[1]!.split(/^#+ /m)[0]!;

it("waits until the cluster takes access entries", () => {
  const script = /```sh\n(.*?)```/s.exec(sectionOf("docs/deploy.md", "First deploy"))![1];
  const imitation = `
    sleep() { echo >> slept; }
    aws() { case "$*" in
      *update-cluster-config*) echo 42;;
      *describe-update*"--update-id 42"*) [ "$(cat slept 2>/dev/null | wc -l)" -ge 2 ] && echo Successful || echo InProgress;;
    esac; }`;

  const printed = execFileSync("/bin/sh", ["-c", `${imitation}\n${script}`], { cwd: newDirectory() });

  expect(String(printed)).toBe("Successful\n");
});

it("grants operators every action that a command calls, and what those need of a key", () => {
  const rows = sectionOf("docs/deploy.md", "Operators' permissions").matchAll(/`(\w+:)`((?:,? `\w+`)+)/g);
  const granted = [...rows].flatMap(([, service, names]) =>
    names!.match(/\w+/g)!.map((name) => service + name),
  );
  const called = ["src/runtime/aws", "src/runtime/aws/doctor"]
    .flatMap((folder) =>
      readdirSync(join(import.meta.dirname, "../..", folder)).map((name) => `${folder}/${name}`),
    )
    .filter((path) => path.endsWith(".ts") && !path.endsWith("/names.ts"))
    .flatMap((path) => read(path).match(/(?<=")(dynamodb|events|sqs|lambda):[A-Z]\w+(?=")/g) ?? []);
  const needed = [...called, ...granted.flatMap(keyActionsFor)];

  expect(needed).toEqual(expect.arrayContaining(["lambda:GetAccountSettings", "kms:GenerateDataKey"]));
  expect(needed.filter((action) => !granted.includes(action))).toEqual([]);
});
