// Events, newest first.

import { groupAddress } from "./address.js";
import { h } from "./dom.js";
import { eventId } from "./feed.js";
import { count } from "./format.js";
import { state, update } from "./state.js";
import { empty, heading, logButton, mark, panel, prose, searchBox, sender, time, whyButton } from "./view-parts.js";

/** @import { FleetEvent } from "./types.js" */

const SHOWN = 200;
/** After these, the machine may be in no list, and its log tells why. */
const FAILURES = ["lost", "unhealthy", "launch-failed", "halted"];

export function eventsPage() {
  const words = state.eventSearch.toLowerCase().split(/\s+/);
  const events = state.events.filter(({ kind, group, machine, message, by }) => {
    const text = [kind, group, machine, message, by].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  return [
    heading("Events", "What happened in the cluster, newest first."),
    panel(
      "Recent events",
      searchBox("Filter events", state.eventSearch, (eventSearch) => update({ eventSearch })),
      eventList(events, SHOWN, true),
      events.length > SHOWN && h("footer.soft", {}, `The newest ${SHOWN} of ${count(events.length)}. Filter to find older ones.`),
    ),
  ];
}

/**
 * @param {FleetEvent[]} events Oldest first.
 * @param {number} limit
 * @param {boolean} withGroups
 */
export function eventList(events, limit, withGroups) {
  const item = (/** @type {FleetEvent} */ event) =>
    h(
      "li",
      { key: eventId(event) },
      time(event.at),
      mark(event.kind),
      h(
        "p",
        {},
        withGroups && event.group && h("a.origin", { href: groupAddress(event.group) }, event.group),
        event.machine && h("code.machine", {}, event.machine),
        prose(event.message),
        sender(event),
      ),
      event.machine && h("div.links", {}, whyButton(event.machine), FAILURES.includes(event.kind) && logButton(event.machine)),
    );
  return events.length ? h("ol.events", {}, events.slice(-limit).reverse().map(item)) : empty("No events.");
}
