import { execSync } from "node:child_process";
import { rmSync } from "node:fs";

// tsc never removes the output of a deleted source file, and npm would pack it.
rmSync("dist", { recursive: true, force: true });
execSync("tsc", { stdio: "inherit" });
await import("./config-schema.js");
