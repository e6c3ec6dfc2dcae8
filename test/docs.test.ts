import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { fileURLToPath } from "node:url";
import GithubSlugger from "github-slugger";
import { marked, type Token } from "marked";
import { describe, expect, it } from "vitest";

const root = fileURLToPath(new URL("..", import.meta.url));
const read = (path: string) => readFileSync(join(root, path), "utf8");
const manual = readdirSync(join(root, "docs"))
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);

// A path with an upper-case placeholder or a wildcard, such as src/handlers/NAME, is checked up to there.
const REPOSITORY_PATH =
  /(?<![\w./-])(?:\.ci|bench|bin|docs|events|examples|functions|infra|scripts|src|templates|test)(?:\/[a-z0-9.-]*[a-z0-9])+/g;

function tokensOf(page: string): Token[] {
  const tokens: Token[] = [];
  marked.walkTokens(marked.lexer(read(page)), (token) => void tokens.push(token));
  return tokens;
}

function anchorsOf(page: string): string[] {
  const slugger = new GithubSlugger();
  return tokensOf(page).flatMap((token) => (token.type === "heading" ? slugger.slug(token.text) : []));
}

/** The page's relative links, as paths from the repository's root, each with its anchor if it has one. */
function linksOf(page: string): string[] {
  return tokensOf(page)
    .flatMap((token) => (token.type === "link" || token.type === "image" ? token.href : []))
    .filter((href) => !URL.canParse(href))
    .map((href) => (href.startsWith("#") ? page + href : posix.join(posix.dirname(page), href)));
}

function isBroken(link: string): boolean {
  const [path = "", anchor] = link.split("#");
  return !existsSync(join(root, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
}

const { files, scripts } = JSON.parse(read("package.json"));

function isPacked(link: string): boolean {
  const [path = ""] = link.split("#");
  // npm packs the first three whatever `files` says.
  return ["README.md", "LICENSE", "package.json", ...files].some((entry) =>
    `${path}/`.startsWith(`${entry}/`),
  );
}

describe.each(["README.md", "CONTRIBUTING.md", "SECURITY.md", ...manual])("%s", (page) => {
  it("links only to files and headings that exist", () => {
    expect(linksOf(page).filter(isBroken)).toEqual([]);
  });

  it("links only to files that the package holds", () => {
    expect(linksOf(page).filter((link) => !isPacked(link))).toEqual([]);
  });

  it("names only paths that exist", () => {
    expect((read(page).match(REPOSITORY_PATH) ?? []).filter(isBroken)).toEqual([]);
  });

  it("names only npm scripts that exist", () => {
    const named = read(page).match(/(?<=npm run )[\w:-]+/g) ?? [];
    expect(named.filter((name) => !(name in scripts))).toEqual([]);
  });
});

it("links to every page of the manual from the README", () => {
  const linked = linksOf("README.md").map((link) => link.split("#")[0]);
  expect(manual.filter((page) => !linked.includes(page))).toEqual([]);
});
