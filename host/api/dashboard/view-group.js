// One group's page.

import { h } from "./dom.js";
import { count, measure } from "./format.js";
import { shownGroup, state } from "./state.js";
import { actions, hasCondition, outcome, undoDialog } from "./view-actions.js";
import { chartPanel } from "./view-chart.js";
import { eventList } from "./view-events.js";
import { machinesPanel } from "./view-machines.js";
import { callout, code, empty, heading, logBox, panel, prose, toneOf, whyButton } from "./view-parts.js";
import { historyPanel, rolloutPanel } from "./view-rollout.js";

/** @import { Failure, Group } from "./types.js" */

const SHOWN_EVENTS = 30;

/**
 * The group's phase, and then each state that the phase hides.
 * @param {Group} group
 */
export function statesOf(group) {
  if (group.destroying) return ["being destroyed"];
  const states = [group.halted ? "halted" : group.phase, hasCondition(group, "paused") && "paused", group.undone && "undone"];
  return [...new Set(states.flatMap((word) => word || []))];
}

export function groupPage() {
  const group = shownGroup();
  if (!group) return [heading(state.place.group ?? "", ""), empty("There is no such group. ", h("a", { href: "#/" }, "See those that there are."))];
  const events = state.events.filter((event) => event.group === group.name);
  return [
    h("header.heading", {}, title(group), actions(group)),
    outcome(),
    failure("Halted", group.halted),
    failure("Undone", group.undone),
    ...group.warnings.map((warning) => callout("held", ...prose(warning))),
    state.detailsError && state.link.kind === "live" && callout("bad", `Cannot read the machines: ${state.detailsError}`),
    h("div.pair", {}, rolloutPanel(group), chartPanel()),
    machinesPanel(group),
    h("div.pair.uneven", {}, panel("Events", null, eventList(events, SHOWN_EVENTS, false)), historyPanel()),
    undoDialog(group),
  ];
}

/** @param {Group} group */
function title(group) {
  const facts = [
    group.backend,
    group.mode === "observe" && "only observed",
    group.max !== null && `${count(group.min)} to ${count(group.max)} machines`,
    ...group.signals.map(({ name, value }) => `${name} ${value === null ? "unknown" : measure(value)}`),
    !!group.after?.length && `after ${group.after.join(", ")}`,
  ];
  return h(
    "div",
    {},
    h("div.title", {}, h("h1", {}, group.name), statesOf(group).map((word) => h("span.pill", { class: toneOf(word) }, word)), whyButton(group.name)),
    h("p.soft", {}, "revision ", code(group.revision), facts.map((fact) => fact && ` · ${fact}`)),
  );
}

/**
 * @param {string} label
 * @param {Failure | null} failed
 */
function failure(label, failed) {
  if (!failed) return null;
  const log = failed.log && logBox(failed.machine ?? "the machine", failed.log);
  return callout("bad", h("p.lines", {}, h("strong", {}, label), ": ", prose(failed.cause)), log);
}
