// Fetches what only the present view needs: one page of one group's machines, its sizes and its
// rollouts, and what an open drawer shows.

import { get, pause, reasonOf } from "./api.js";
import { shownGroup, state, update } from "./state.js";

/** @import { Log } from "./types.js" */

export const PAGE_SIZE = 50;
/** How many characters of a log the page keeps. */
const MAX_LOG = 256 * 1024;
/** The least time between two fetches that the user did not ask for. */
const COOLDOWN = 500;
/** Ages move without any change in the status. */
const STALE_AFTER = 3_000;

let running = new AbortController();

/** Fetches at once, and again whenever the group has changed. */
export function restartDetails() {
  running.abort();
  running = new AbortController();
  if (state.token && !document.hidden) void keepFresh(running.signal);
}

/** @param {AbortSignal} signal */
async function keepFresh(signal) {
  let [fetchedFor, fetchedAt] = ["", -Infinity];
  while (!signal.aborted) {
    const group = JSON.stringify({ ...shownGroup(), signals: null, age_seconds: null });
    const staleAfter = state.drawer?.kind === "log" ? COOLDOWN : STALE_AFTER;
    if (state.link.kind === "live" && (group !== fetchedFor || performance.now() - fetchedAt > staleAfter)) {
      [fetchedFor, fetchedAt] = [group, performance.now()];
      await Promise.all([fetchGroup(signal), fetchDrawer(signal)]);
    }
    await pause(COOLDOWN);
  }
}

/** @param {AbortSignal} signal */
async function fetchGroup(signal) {
  const group = shownGroup();
  if (!group) return;
  const { offset, ...filter } = state.filter;
  const given = Object.entries(filter).filter(([, value]) => value);
  const query = new URLSearchParams([...given, ["offset", `${offset}`], ["limit", `${PAGE_SIZE}`]]);
  try {
    const paths = [`machines?${query}`, "sizes", "history"];
    const [page, sizes, history] = await Promise.all(paths.map((path) => get(`groups/${encodeURIComponent(group.name)}/${path}`, signal)));
    if (signal.aborted) return;
    const lastOffset = Math.max(0, Math.ceil(page.matching / PAGE_SIZE) - 1) * PAGE_SIZE;
    if (offset > lastOffset) update({ filter: { ...filter, offset: lastOffset } });
    else update({ details: { page, offset, sizes, history }, detailsError: "" });
  } catch (error) {
    if (!signal.aborted) update({ detailsError: reasonOf(error) });
  }
}

/** @param {AbortSignal} signal */
async function fetchDrawer(signal) {
  const { drawer } = state;
  if (!drawer) return;
  const subject = encodeURIComponent(drawer.subject);
  try {
    const answer = drawer.kind === "why" ? { explained: await get(`explain/${subject}`, signal) } : { log: await readOn(subject, drawer.log, signal) };
    if (!signal.aborted) update({ drawer: { ...drawer, ...answer, error: undefined } });
  } catch (error) {
    if (!signal.aborted) update({ drawer: { ...drawer, error: reasonOf(error) } });
  }
}

/**
 * @param {string} machine
 * @param {Log | undefined} before
 * @param {AbortSignal} signal
 * @returns {Promise<Log>}
 */
async function readOn(machine, before, signal) {
  const page = await get(`machines/${machine}/log${before ? `?after=${encodeURIComponent(before.cursor)}` : ""}`, signal);
  const known = before?.text ?? "";
  // A line that was unfinished comes again.
  return { ...page, text: (page.text ? known.slice(0, known.lastIndexOf("\n") + 1) + page.text : known).slice(-MAX_LOG) };
}
