// Prints the folder that holds Node 24, and installs it first if the machine has none.
import { dirname } from "node:path";
import { node24 } from "../../src/sandbox/aws/programs.ts";
import { findProgram } from "../../src/testing/programs/find.ts";

console.log(dirname(await findProgram(node24)));
