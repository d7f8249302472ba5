// Fetches what only the present view needs: one page of one group's machines, its sizes and its
// rollouts, and the answer to an open "why?".

import { get, pause, reasonOf } from "./api.js";
import { shownGroup, state, update } from "./state.js";

export const PAGE_SIZE = 50;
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
    const group = JSON.stringify({ ...shownGroup(), signals: null });
    if (state.link.kind === "live" && (group !== fetchedFor || performance.now() - fetchedAt > STALE_AFTER)) {
      [fetchedFor, fetchedAt] = [group, performance.now()];
      await Promise.all([fetchGroup(signal), fetchExplanation(signal)]);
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
async function fetchExplanation(signal) {
  const subject = state.why?.subject;
  if (!subject) return;
  const answer = await get(`explain/${encodeURIComponent(subject)}`, signal).then(
    (explanation) => ({ explanation }),
    (error) => ({ error: reasonOf(error) }),
  );
  if (!signal.aborted) update({ why: { subject, ...answer } });
}
