// Keeps the status and the events current, and says when it cannot. The status has no machines, so
// it is short however large the groups are.

import { Refusal, get, pause, reasonOf, stream } from "./api.js";
import { state, update } from "./state.js";

/** @import { FleetEvent } from "./types.js" */

const RETRY_PAUSE = 500;
/** As many as the leader keeps. */
const MAX_EVENTS = 4096;

let running = new AbortController();

/** A browser allows six connections to a host, so a tab that is out of sight gives its own up. */
export function restartFeed() {
  running.abort();
  running = new AbortController();
  update({ link: { kind: "connecting" } });
  if (!state.token || document.hidden) return;
  void followStatus(running.signal);
  void followEvents(running.signal);
}

/** @param {AbortSignal} signal */
async function followStatus(signal) {
  while (!signal.aborted) {
    const link = await watch(signal).catch((error) => {
      const leaderless = error instanceof Refusal && error.code === "no_leader";
      return /** @type {const} */ ({ kind: leaderless ? "leaderless" : "lost", reason: reasonOf(error) });
    });
    if (!signal.aborted) update({ link });
    await pause(RETRY_PAUSE);
  }
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<import("./state.js").Link>} How things stand once the stream has ended.
 */
async function watch(signal) {
  // The host answers these itself and at once, where a request for the status would wait for a leader.
  const [{ access }, host] = await Promise.all([get("access", signal), get("host", signal)]);
  update({ access });
  if (!host.leader) return { kind: "leaderless", reason: host.leaderless };
  await stream("status?machines=false&watch=true", signal, (lines) => {
    update({ status: JSON.parse(lines[lines.length - 1]), link: { kind: "live" } });
  });
  return { kind: "connecting" };
}

/** @param {AbortSignal} signal */
async function followEvents(signal) {
  while (!signal.aborted) {
    // Whatever stops this stream stops the status too, which reports it.
    await stream("events?follow=true", signal, addEvents).catch(() => {});
    await pause(RETRY_PAUSE);
  }
}

/** @param {FleetEvent} event */
export function eventId({ epoch, sequence }) {
  return `${epoch}.${sequence}`;
}

/**
 * A stream begins with the recent events, so each new one repeats some.
 * @param {string[]} lines
 */
function addEvents(lines) {
  /** @type {FleetEvent[]} */
  const all = [...state.events, ...lines.map((line) => JSON.parse(line))];
  const events = [...new Map(all.map((event) => [eventId(event), event])).values()];
  update({ events: events.sort((a, b) => a.epoch - b.epoch || a.sequence - b.sequence).slice(-MAX_EVENTS) });
}
