// From the SDK's types to the generated ones. The bindings would turn a wrong value into another
// number or text without a word, so each is checked here.

import { Reply } from "../reply.js";

/** @import * as wit from "reeve:policy/types@1.0.0" */
/** @import * as autoscale from "reeve:policy/autoscale@1.0.0" */
/** @import * as sdk from "../reeve.js" */

/** @type {(name: string, expected: string, found: unknown) => TypeError} */
const wrong = (name, expected, found) =>
  new TypeError(`${name} must be ${expected}, not ${typeof found === "object" ? JSON.stringify(found) : found}`);

/** @type {(labels: sdk.Labels | undefined) => wit.Pair[]} */
export const pairs = (labels) => Object.entries(labels ?? {}).map(([key, value]) => ({ key, value }));

/**
 * A span that has already passed is zero, and one that never ends is none.
 * @type {(name: string, span: number | undefined) => bigint | undefined}
 */
export function duration(name, span) {
  if (span === undefined || span === Infinity) return undefined;
  if (!Number.isFinite(span)) throw wrong(name, "a number of milliseconds", span);
  return BigInt(Math.min(Math.max(Math.ceil(span), 0), Number.MAX_SAFE_INTEGER));
}

/** @type {(name: string, value: number, lowest: number, highest: number) => number} */
export function integer(name, value, lowest, highest) {
  if (Number.isInteger(value) && value >= lowest && value <= highest) return value;
  throw wrong(name, `a whole number from ${lowest} to ${highest}`, value);
}

/** @type {(name: string, items: string[]) => string[]} */
export function texts(name, items) {
  if (Array.isArray(items) && items.every((item) => typeof item === "string")) return items;
  throw wrong(name, "a list of strings", items);
}

/** @type {(name: string, machines: sdk.Machine[], among: sdk.Machine[]) => Uint32Array} */
export function positions(name, machines, among) {
  const known = new Map(among.map((machine, position) => [machine.id, position]));
  return Uint32Array.from(machines, (machine) => {
    const position = known.get(machine?.id);
    if (position === undefined) throw wrong(`each of ${name}`, "a machine of the fleet", machine);
    return position;
  });
}

/** @type {(name: string, family: string, reply: sdk.Reply<unknown>) => wit.Notes} */
export function notes(name, family, reply) {
  if (!(reply instanceof Reply) || reply.family !== family) {
    throw wrong(`what ${name} returns`, `made by ${family}, and no promise`, reply);
  }
  const { message, state, wakeAfter, attributes } = reply.notes;
  return { message: String(message), state, wakeAfter: duration("wakeAfter", wakeAfter), attributes: pairs(attributes) };
}

/** @type {(proposal: sdk.Scaling) => autoscale.Scaling} */
export const scaling = ({ parking, ...proposal }) => ({
  target: integer("target", proposal.target, 0, 2 ** 32 - 1),
  launch: texts("launch", proposal.launch),
  activate: texts("activate", proposal.activate),
  park: texts("park", proposal.park),
  terminate: texts("terminate", proposal.terminate),
  parking: parking === "drain" ? { tag: "drain" } : parking && { tag: "label", val: parking },
  claimed: texts("claimed", proposal.claimed),
  unplaceable: proposal.unplaceable,
  attributes: pairs(proposal.attributes),
});
