// Usage: node translate.js FOLDER, from the policy's folder.
//
// Fills FOLDER with a copy of the SDK, and with policy.ts and all else that it imports as one policy.js.

import { cp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import process from "node:process";

import { build } from "rolldown";

const [folder] = process.argv.slice(2);
await cp("sdk/js", join(folder, "sdk/js"), { recursive: true });
await writeFile(join(folder, "package.json"), '{"type": "module"}\n');

// The SDK stays outside the bundle, because the component's entry imports it too.
const sdk = {
  name: "sdk",
  /** @param {string} source */
  resolveId: (source) => (/\/sdk\/js\/reeve(\.js)?$/.test(source) ? { id: "./sdk/js/reeve.js", external: true } : null),
};
try {
  await build({ input: "policy.ts", plugins: [sdk], output: { file: join(folder, "policy.js"), format: "esm" } });
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}
