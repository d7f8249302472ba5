// Prints the kinds of the policy in the current folder, a line each. The build runs it in Node.

import { pathToFileURL } from "node:url";

import { definePolicy, kindsOf } from "../policy.js";

const print = console.log;
console.log = console.error;
const { default: policy } = await import(pathToFileURL("policy.js").href);
if (typeof policy !== "object") throw new TypeError("policy.js must have `export default definePolicy({ ... })`");
print(kindsOf(definePolicy(policy)).join("\n"));
