// The kinds that are asked in the JSON of plain policies. `docs/plain-policy.schema.json` describes it.

import { kindsOf } from "../policy.js";
import { Step } from "../reply.js";
import { setting } from "../settings.js";
import * as lift from "./lift.js";
import * as lower from "./lower.js";

/** @import * as sdk from "../reeve.js" */

const KINDS = ["lifecycle", "rollout"];
/** The tables whose keys are the user's. */
const USER_TABLES = ["labels", "engine_labels", "generic", "signals", "sampling"];
/** The records that have `attributes` where they come through the WIT. */
const EXTENSIBLE = ["group", "machine", "node", "tasks"];

/**
 * A value as the SDK's types have it: with keys in camel case, and `undefined` for `null`.
 * @param {unknown} value
 * @param {string} key
 * @returns {unknown}
 */
function lifted(value, key) {
  if (typeof value !== "object" || value === null) return value ?? undefined;
  if (Array.isArray(value)) return value.map((item) => lifted(item, key));
  const entries = Object.entries(value);
  if (USER_TABLES.includes(key)) return lift.table(entries.map(([name, item]) => [name, lifted(item, "")]));
  const camel = (/** @type {string} */ name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  const record = Object.fromEntries(entries.map(([name, item]) => [camel(name), lifted(item, name)]));
  if (EXTENSIBLE.includes(key)) record.attributes = lift.table([]);
  if (Array.isArray(record.tasks)) record.work = record.tasks.filter((task) => !task.global);
  return record;
}

/**
 * The host takes 0 for none, so a span that has passed is the shortest that there is.
 * @type {(span: bigint | undefined) => number | undefined}
 */
const milliseconds = (span) => (span === undefined ? undefined : Math.max(Number(span), 1));

/** @type {(name: string, family: string, reply: sdk.Reply<{ tag: string }>) => object} */
function answerOf(name, family, reply) {
  const { message, state, wakeAfter } = lower.notes(name, family, reply);
  return { answer: reply.verdict.tag, message, state: state && JSON.parse(state), wake_after: milliseconds(wakeAfter) };
}

/** @type {(record: { kind: string, error?: string }) => sdk.EffectResult} */
const result = ({ kind, error, ...output }) =>
  lift.result({ kind, outcome: error === undefined ? { tag: "ok", val: JSON.stringify(output) } : { tag: "err", val: error } });

/** @type {(policy: sdk.Policy, text: string) => object} */
export function answer(policy, text) {
  const { call, settings: given, state, results, canaries, ...rest } = JSON.parse(text);
  if (call === "describe") return { kinds: kindsOf(policy).filter((kind) => KINDS.includes(kind)) };
  if (call === "validate") return {};
  const settings = setting.table(policy.settings ?? {}).read(given, "");
  const context = { ...Object(lifted(rest, "")), state: state ?? undefined, contextAttributes: lift.table([]) };
  if (call === "judge" && policy.judge) {
    return answerOf(call, "Ruling", policy.judge({ ...context, machines: canaries }, settings));
  }
  const hooks = { arrive: Step.done, depart: Step.done, ...policy };
  const step = hooks[call === "arrive" ? "arrive" : "depart"](context, settings, results.map(result));
  const reply = answerOf(call, "Step", step);
  const effects = step.verdict.tag === "pending" ? step.verdict.val : [];
  /** @type {(effect: sdk.Effect) => object} */
  const lowered = ({ kind, request, timeout }) => ({ [kind]: request, timeout: milliseconds(lower.duration("timeout", timeout)) });
  return { ...reply, effects: effects.map(lowered) };
}
