// Usage: node componentize.js ENTRY WIT OUTPUT, from the policy's folder.

import { writeFile } from "node:fs/promises";
import process from "node:process";

import { componentize } from "@bytecodealliance/componentize-js";

const [sourcePath, witPath, output] = process.argv.slice(2);
// The sandbox has no network, and does not link wasi:http.
const { component } = await componentize({ sourcePath, witPath, disableFeatures: ["http", "fetch-event"] });
await writeFile(output, component);
