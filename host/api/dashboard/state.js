// All that the page shows. Views read it, and everything else changes it through `update`.

/** @import { Access, Explanation, FleetEvent, MachinePage, Rollout, Size, Status } from "./types.js" */

/** @typedef {{ page: "overview" | "policies" | "events" | "group", group?: string }} Place */
/** @typedef {{ kind: "connecting" | "live" | "lost" | "leaderless", reason?: string }} Link */
/** @typedef {{ search: string, state: string, revision: string, offset: number }} Filter */

/**
 * @typedef {object} State
 * @property {string | null} token
 * @property {string} refusal Why the last token did not do.
 * @property {Access | null} access
 * @property {Link} link
 * @property {Status | null} status
 * @property {FleetEvent[]} events Oldest first.
 * @property {string} eventSearch
 * @property {Place} place
 * @property {Filter} filter
 * @property {{ page: MachinePage, offset: number, sizes: Size[], history: Rollout[] } | null} details Of the shown group.
 * @property {string} detailsError
 * @property {number} span The longest time that the chart covers, in milliseconds.
 * @property {number | null} pointer Where the chart is pointed at, from 0 to 1.
 * @property {{ subject: string, explanation?: Explanation, error?: string } | null} why
 * @property {boolean} confirming Whether undo waits for a yes.
 * @property {boolean} commanding Whether a command is under way.
 * @property {{ text: string, failed: boolean } | null} outcome Of the last command.
 */

/** @type {Filter} */
export const NO_FILTER = { search: "", state: "", revision: "", offset: 0 };

/** @type {State} */
export const state = {
  token: null,
  refusal: "",
  access: null,
  link: { kind: "connecting" },
  status: null,
  events: [],
  eventSearch: "",
  place: { page: "overview" },
  filter: NO_FILTER,
  details: null,
  detailsError: "",
  span: 3_600_000,
  pointer: null,
  why: null,
  confirming: false,
  commanding: false,
  outcome: null,
};

/** @type {((change: Partial<State>) => void)[]} */
const listeners = [];

/** @param {Partial<State>} change */
export function update(change) {
  Object.assign(state, change);
  for (const listener of listeners) listener(change);
}

/** @param {(change: Partial<State>) => void} listener */
export function onUpdate(listener) {
  listeners.push(listener);
}

export function shownGroup() {
  return state.status?.groups.find((group) => group.name === state.place.group);
}
