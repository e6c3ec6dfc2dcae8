import { X509Certificate } from "node:crypto";
import { expect, it } from "vitest";
import { decodeBundle, encodeBundle, nextBundle } from "../../src/webhook/ca-bundle.ts";
import { makeCertificate } from "../../src/webhook/certificate.ts";

const pair = await makeCertificate(["a.example"]);
/** Distinct certificates, much quicker than signing each: only the signature's last byte differs. */
const nth = (n: number) => new X509Certificate(new X509Certificate(pair.cert).raw.map(withLast(n)));
const withLast = (n: number) => (byte: number, at: number, all: Uint8Array) =>
  at === all.length - 1 ? n : byte;
const numbers = (bundle: string | undefined) => bundle && decodeBundle(bundle).map(({ raw }) => raw.at(-1));
const upTo = (count: number) => Array.from({ length: count }, (_, n) => n);

it.each([
  { when: "it is empty", has: [], trust: [1], withdraw: [], next: [1] },
  { when: "another replica is there", has: [2], trust: [1], withdraw: [], next: [1, 2] },
  { when: "it is already there", has: [2, 1], trust: [1], withdraw: [3], next: undefined },
  { when: "it has renewed", has: [3, 2, 1], trust: [3], withdraw: [1], next: [3, 2] },
  { when: "its authority stays the same", has: [1], trust: [1], withdraw: [1], next: undefined },
  { when: "it stops", has: [2, 1], trust: [], withdraw: [1], next: [2] },
  { when: "it is full", has: upTo(48), trust: [99], withdraw: [], next: [99, ...upTo(47)] },
  { when: "crashes push it back", has: upTo(33), trust: [32], withdraw: [], next: [32, ...upTo(32)] },
])("changes a bundle rightly when $when", ({ has, trust, withdraw, next }) => {
  const change = { trust: trust.map(nth), withdraw: withdraw.map(nth) };
  expect(numbers(nextBundle(encodeBundle(has.map(nth)), change))).toEqual(next);
});

it("reads only the certificates of a bundle", () => {
  const junk = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
  expect(decodeBundle(encodeBundle([pair.key, junk, pair.cert])).join("")).toBe(pair.cert);
});
