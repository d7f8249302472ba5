// Why a machine or a group is as it is.

import { h } from "./dom.js";
import { eventId } from "./feed.js";
import { state } from "./state.js";
import { mark, prose, sender, time } from "./view-parts.js";

/** @import { Answer, Explanation, FleetEvent } from "./types.js" */

/** @param {Explanation} explained */
export function explanation({ summary, decisions, events }) {
  return [
    h("ul.block.waits", {}, summary.map((line) => h("li", {}, prose(line)))),
    ...decisions.map((decision) =>
      h(
        "section.block",
        {},
        h("h3", {}, `Latest ${decision.kind} decision · `, decision.machine && `${decision.machine} · `, time(decision.at)),
        answers(decision.answers),
        h("p", {}, h("span.soft", {}, "Verdict: "), prose(decision.verdict)),
      ),
    ),
    events.length > 0 && h("section.block", { key: "events" }, h("h3", {}, "What led here")),
    h("ol.events", {}, events.map(step)),
  ];
}

/** @param {FleetEvent} event */
function step(event) {
  const { at, kind, machine, message } = event;
  const other = machine && machine !== state.drawer?.subject && h("code.machine", {}, machine);
  // A handler's event is its answer.
  const given = kind !== "handler" && answers(event.answers ?? []);
  return h("li", { key: eventId(event) }, time(at), mark(kind), h("div", {}, other, prose(message), sender(event), given));
}

/** @param {Answer[]} given */
function answers(given) {
  const item = (/** @type {Answer} */ { policy, answer, message, shadow }) =>
    h("li", {}, h("span.strong", {}, policy), shadow && h("span.tag", {}, "shadow"), ` ${answer}`, message && h("span.soft", {}, `: ${message}`));
  return given.length > 0 && h("ol.answers", {}, given.map(item));
}
