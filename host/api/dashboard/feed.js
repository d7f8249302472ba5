// Keeps the status and the events current, and says when it cannot. It polls: a browser allows six
// connections to a host for all its windows together, and streams would use them up.

import { Refusal, get, pause, reasonOf } from "./api.js";
import { state, update } from "./state.js";

/** @import { FleetEvent, Status } from "./types.js" */

const POLL_PAUSE = 500;
/** A host that says nothing of itself for this long is lost. */
const HOST_TIMEOUT = 5_000;
/** After this long without the leader's answer, the page says so. */
const LEADER_PATIENCE = 1_500;
/** The request is then given up, so that other windows get the connection. */
const LEADER_TIMEOUT = 8_000;
/** How often the leader is asked to call the other hosts. */
const ROLL_CALL_INTERVAL = 2_000;
/** As many as the leader keeps. */
const MAX_EVENTS = 4096;

let running = new AbortController();
let rollCallAt = -Infinity;

/** A tab that is out of sight asks nothing. */
export function restartFeed() {
  running.abort();
  running = new AbortController();
  update({ link: { kind: "connecting" } });
  if (state.token && !document.hidden) void follow(running.signal);
}

/** @param {AbortSignal} signal */
async function follow(signal) {
  while (!signal.aborted) {
    const change = await poll(signal).catch((error) => {
      const leaderless = error instanceof Refusal && error.code === "no_leader";
      return /** @type {const} */ ({ link: { kind: leaderless ? "leaderless" : "lost", reason: reasonOf(error) } });
    });
    if (!signal.aborted) update(change);
    await pause(POLL_PAUSE);
  }
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Partial<import("./state.js").State>>}
 */
async function poll(signal) {
  // The host answers these itself and at once, where a request for the status would wait for a leader.
  const access = await get("access", signal, HOST_TIMEOUT);
  const host = await get("host", signal, HOST_TIMEOUT);
  if (!host.leader) return { access, link: { kind: "leaderless", reason: host.leaderless } };

  const silent = /** @type {const} */ ({ kind: "leaderless", reason: `the leader at ${host.leader.url} does not answer` });
  const isElsewhere = host.leader.host !== host.id;
  const notice = setTimeout(() => isElsewhere && !signal.aborted && update({ link: silent }), LEADER_PATIENCE);
  /** @type {Status | null} */
  const status = await get("status?machines=false", signal, LEADER_TIMEOUT)
    .catch((error) => (isElsewhere && !(error instanceof Refusal) ? null : Promise.reject(error)))
    .finally(() => clearTimeout(notice));
  if (!status) return { access, link: silent };

  // Another leader may have another store, whose events have the same numbers.
  const isSameTerm = JSON.stringify(status.leader) === JSON.stringify(state.status?.leader);
  const known = isSameTerm ? state.events : [];
  const last = known.at(-1);
  /** @type {FleetEvent[]} */
  const news = await get(last ? `events?after=${eventId(last)}` : "events", signal, LEADER_TIMEOUT);
  const events = [...known, ...news].slice(-MAX_EVENTS);

  let { silentHosts } = state;
  if (!isSameTerm || performance.now() - rollCallAt > ROLL_CALL_INTERVAL) {
    silentHosts = status.hosts.length > 1 ? await get("hosts/silent", signal, LEADER_TIMEOUT) : [];
    rollCallAt = performance.now();
  }
  return { access, status, events, silentHosts, link: { kind: "live" } };
}

/** @param {FleetEvent} event */
export function eventId({ epoch, sequence }) {
  return `${epoch}.${sequence}`;
}
