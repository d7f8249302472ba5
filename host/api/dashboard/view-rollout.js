// How far a group is, what it waits on, the chain of each disruption, arrival and departure, and past rollouts.

import { h } from "./dom.js";
import { count, measure } from "./format.js";
import { state, update } from "./state.js";
import { button, code, empty, mark, meter, notLoaded, panel, prose, time, toneOf, whyButton } from "./view-parts.js";

/** @import { Disruption, Group, Handler, Lifecycle, Rollout, Signal } from "./types.js" */

/** How many more chains each click shows. */
const MORE_CHAINS = 100;
const SHOWN_WAITS = 4;

/** @param {Group} group */
export function rolloutPanel(group) {
  const { disruptions, lifecycle = [], target, halted } = group;
  // The cause of a halt has a box of its own.
  const halt = halted && group.conditions?.find(({ kind }) => kind === "halted");
  const waits = group.waiting_on.filter((wait) => wait !== halt?.message);
  const chains = [...disruptions.slice(0, state.shownChains).map(disruption), ...lifecycle.slice(0, state.shownChains).map(lifecycleRun)];
  const more = disruptions.length + lifecycle.length - chains.length;
  return panel(
    "Rollout",
    null,
    h("div.figures", {}, figure("Ready", group.ready, target, "good"), figure("Updated", group.updated, target, "busy")),
    group.signals.filter(({ min, max }) => typeof (min ?? max) === "number").map(bound),
    waits.length > 0 &&
      h(
        "div.block",
        {},
        h("h3", {}, "Waiting on"),
        h("ul.waits", {}, waits.slice(0, SHOWN_WAITS).map((wait) => h("li", {}, prose(wait)))),
        waits.length > SHOWN_WAITS && h("p.soft", {}, "There is more, which “Why?” shows."),
      ),
    chains,
    more > 0 && h("footer.soft.spread", {}, `and ${count(more)} more under way`, button("Show more", () => update({ shownChains: state.shownChains + MORE_CHAINS }))),
    group.phase === "steady" && chains.length === 0 && h("p.block.soft", {}, "Nothing is under way."),
  );
}

/**
 * @param {string} label
 * @param {number} part
 * @param {number} whole
 * @param {string} tone
 */
function figure(label, part, whole, tone) {
  const numbers = h("p", {}, h("strong", {}, count(part)), h("span.soft", {}, ` of ${count(whole)} wanted`));
  return h("div", { role: "group", "aria-label": label }, h("h3", {}, label), numbers, meter(part, whole, tone));
}

/**
 * A signal by which canaries are judged, against its bounds.
 * @param {Signal} signal
 */
function bound({ name, value, min = null, max = null, error }) {
  const limits = [min !== null && `at least ${measure(min)}`, max !== null && `at most ${measure(max)}`].filter(Boolean).join(" and ");
  const isOutside = value !== null && (value < (min ?? -Infinity) || value > (max ?? Infinity));
  const [tone, verdict] = value === null || error ? ["held", "not known"] : isOutside ? ["bad", "out of bounds"] : ["good", "within bounds"];
  return h(
    "div.block.bound",
    { key: name, role: "group", "aria-label": `Canary signal ${name}` },
    h("h3", {}, `Canary signal ${name}`),
    h("p", {}, h("strong", {}, value === null ? "–" : measure(value)), h("span.soft", {}, ` must be ${limits} `), h("span.pill", { class: tone }, verdict)),
    value !== null && meter(Math.max(0, value), max ?? Math.max(value, min ?? 0), tone),
  );
}

/** @param {Disruption} disrupted */
function disruption({ machine, reason, started_at, in_place, successor, handlers }) {
  const fate = successor ? [" gives way to ", code(successor)] : [in_place ? " is updated in place" : " is on its way out"];
  return chain(machine, "", [...fate, h("span.soft", {}, ` · ${reason} · `, time(started_at))], handlers);
}

/** @param {Lifecycle} run */
function lifecycleRun({ machine, event, started_at, handlers }) {
  return chain(machine, event, [` is in its ${event}`, h("span.soft", {}, " · ", time(started_at))], handlers);
}

/**
 * @param {string} machine
 * @param {string} event
 * @param {import("./dom.js").Child[]} words
 * @param {Handler[]} handlers
 */
function chain(machine, event, words, handlers) {
  const links = handlers.map((handler) =>
    h(
      "li",
      { key: handler.policy, class: `${toneOf(handler.state)} ${handler.state}` },
      h("span.strong", {}, handler.policy, handler.serial && h("span.tag", {}, "serial")),
      h("span.tinted", {}, handler.state),
      h("span.soft", {}, prose(handler.message)),
    ),
  );
  return h(
    "div.block",
    { key: `${machine} ${event}` },
    h("div.spread", {}, h("p", {}, code(machine), words), whyButton(machine)),
    links.length > 0 && h("ol.chain", { "aria-label": `Handlers of ${machine}` }, links),
  );
}

export function historyPanel() {
  const item = (/** @type {Rollout} */ rollout) =>
    h(
      "li.block",
      { key: rollout.number },
      h("div.spread", {}, h("p", {}, h("span.soft", {}, `#${rollout.number} `), code(rollout.revision)), mark(rollout.outcome)),
      h("p.soft", {}, time(rollout.applied_at), rollout.changed.length > 0 && ` · changes ${rollout.changed.join(", ")}`),
      rollout.cause && h("p.bad.tinted", {}, prose(rollout.cause)),
    );
  const history = state.details?.history;
  if (!history) return panel("History", null, notLoaded());
  return panel("History", null, history.length ? h("ol", {}, history.map(item).reverse()) : empty("No rollouts."));
}
