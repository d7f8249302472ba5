// `reeve.d.ts` documents all of this, and the modules are checked against it.

export { definePolicy } from "./policy.js";
export { Answer, Assessment, Effect, Ruling, Step } from "./reply.js";
export { grows, shrinks, withoutRemovals } from "./scaling.js";
export { SettingsError, parseDuration, setting } from "./settings.js";
