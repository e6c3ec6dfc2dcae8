import { execSync } from "node:child_process";
import { rmSync } from "node:fs";

// tsc never removes the output of a deleted source file, and npm would pack it.
rmSync("dist", { recursive: true, force: true });
// `npm run typecheck` checks the types, so that an install need not.
execSync("tsc --noCheck", { stdio: "inherit" });
await import("./config-schema.js");
