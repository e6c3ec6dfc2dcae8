#!/usr/bin/env node
import { runBundle } from "../dist/src/cli/bundle.js";

await runBundle("main");
