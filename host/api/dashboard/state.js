// All that the page shows. Views read it, and everything else changes it through `update`.

/** @import { Access, Explanation, FleetEvent, Log, MachinePage, Rollout, Size, Status } from "./types.js" */

/** @typedef {{ page: "overview" | "policies" | "events" | "group", group?: string }} Place */
/** @typedef {{ kind: "connecting" | "live" | "lost" | "leaderless", reason?: string }} Link */
/** @typedef {{ search: string, state: string, revision: string, serving: string, offset: number }} Filter */
/** @typedef {{ kind: "why" | "log", subject: string, explained?: Explanation, log?: Log, error?: string }} Drawer */

/**
 * @typedef {object} State
 * @property {string | null} token
 * @property {string} refusal Why the last token did not do.
 * @property {Access | null} access
 * @property {Link} link
 * @property {Status | null} status
 * @property {string[]} silentHosts The ids of those that do not answer the leader.
 * @property {FleetEvent[]} events Oldest first.
 * @property {string} eventSearch
 * @property {Place} place
 * @property {Filter} filter
 * @property {{ page: MachinePage, offset: number, sizes: Size[], history: Rollout[] } | null} details Of the shown group.
 * @property {string} detailsError
 * @property {number} span The longest time that the chart covers, in milliseconds.
 * @property {number | null} pointer Where the chart is pointed at, from 0 to 1.
 * @property {number} shownChains How many disruptions, arrivals and departures are listed.
 * @property {Drawer | null} drawer
 * @property {{ from: string, to: string } | null} confirming The undo that waits for a yes.
 * @property {boolean} commanding Whether a command is under way.
 * @property {{ text: string, failed: boolean } | null} outcome Of the last command.
 */

/** What a page starts with. */
export const NEW_PAGE = {
  filter: { search: "", state: "", revision: "", serving: "", offset: 0 },
  details: null,
  detailsError: "",
  shownChains: 5,
  confirming: null,
  outcome: null,
};

/** @type {State} */
export const state = {
  token: null,
  refusal: "",
  access: null,
  link: { kind: "connecting" },
  status: null,
  silentHosts: [],
  events: [],
  eventSearch: "",
  place: { page: "overview" },
  span: 3_600_000,
  pointer: null,
  drawer: null,
  commanding: false,
  ...NEW_PAGE,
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
