import { writeFileSync } from "node:fs";
import { configJsonSchema } from "../dist/src/config/json-schema.js";

// Made with each build, so that it cannot fall behind the zod schemas.
writeFileSync("dist/config.schema.json", `${JSON.stringify(await configJsonSchema(), null, 2)}\n`);
