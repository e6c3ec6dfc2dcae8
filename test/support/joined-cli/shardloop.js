// Starts the script that build.js made, as bin/shardloop.js starts the modules.
import { createRequire } from "node:module";

// Importing node:fs would run its lazy getters, which load much of Node.
const require = createRequire(import.meta.url);
const { readFileSync } = require("node:fs");
const { Script } = require("node:vm");

const filename = process.env.TEST_JOINED_CLI;
const cachedData = readFileSync(`${filename}.bytecode`);
const start = new Script(readFileSync(filename, "utf8"), { filename, cachedData }).runInThisContext();
// A script has no require or import() of its own.
await start(require, (url) => import(url));
