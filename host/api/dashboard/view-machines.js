// One page of a group's machines, and the filters that choose it.

import { PAGE_SIZE } from "./details.js";
import { h } from "./dom.js";
import { age, count } from "./format.js";
import { state, update } from "./state.js";
import { button, code, empty, logButton, mark, notLoaded, panel, row, searchBox, table, toneOf, whyButton } from "./view-parts.js";

/** @import { Group, Machine, MachinePage } from "./types.js" */

const FLAGS = /** @type {const} */ (["protected", "dirty", "overdue"]);

/** @param {Partial<import("./state.js").Filter>} change */
function refilter(change) {
  update({ filter: { ...state.filter, offset: 0, ...change } });
}

/** @param {Group} group */
export function machinesPanel(group) {
  const search = searchBox("Filter machines", state.filter.search, (text) => refilter({ search: text }));
  if (!state.details) return panel("Machines", search, notLoaded());
  const { page, offset } = state.details;
  const revisionTone = (/** @type {string} */ revision) => (revision === group.revision ? "busy" : "quiet");
  const rows = page.machines.map((machine) => machineRow(machine, group));
  return panel(
    "Machines",
    [servingChip(page), chips("state", page.states, toneOf), chips("revision", page.revisions, revisionTone), search],
    // Above the rows, so that the keyboard need not pass them all to turn the page.
    page.matching > PAGE_SIZE && pager(page, offset),
    rows.length
      ? table(["Machine", "State", "Revision", "Age", "Address", "Notes"], rows)
      : empty(group.total ? "No machine matches." : "The group has no machines."),
  );
}

/** @param {MachinePage} page */
function servingChip(page) {
  const isChosen = Boolean(state.filter.serving);
  const onclick = () => refilter({ serving: isChosen ? "" : "true" });
  const chip = h("button", { type: "button", "aria-pressed": isChosen, onclick }, "serving ", h("strong", {}, count(page.serving)));
  return h("div.chips", { role: "group", "aria-label": "Serving set" }, chip);
}

/**
 * @param {"state" | "revision"} field
 * @param {Record<string, number>} counts
 * @param {(value: string) => string} tone
 */
function chips(field, counts, tone) {
  const chosen = state.filter[field];
  // The chosen one stays when its last machine goes, or it could not be switched off.
  const entries = Object.entries(chosen && !counts[chosen] ? { ...counts, [chosen]: 0 } : counts);
  const chip = (/** @type {[string, number]} */ [value, number]) =>
    h(
      "button",
      { key: value, type: "button", "aria-pressed": value === chosen, onclick: () => refilter({ [field]: value === chosen ? "" : value }) },
      h("span.mark", { class: tone(value) }, field === "revision" ? code(value) : value),
      " ",
      h("strong", {}, count(number)),
    );
  return h("div.chips", { key: field, role: "group", "aria-label": `Filter by ${field}` }, entries.map(chip));
}

/**
 * @param {Machine} machine
 * @param {Group} group
 */
function machineRow(machine, group) {
  const { id, ip, port, revision, machine_type: type } = machine;
  const labels = Object.entries(machine.labels).map(([key, value]) => `${key}=${value}`);
  const notes = [
    machine.serving && h("span.pill.good", {}, "serving"),
    ...FLAGS.map((flag) => machine[flag] && h("span.pill.held", {}, flag)),
    ...[type !== "default" && type, ...labels].map((text) => text && h("span.tag", {}, text)),
    machine.detail && h("span.soft", {}, machine.detail),
  ];
  return row(id, [
    [code(id), machine.member && h("span.tag", {}, machine.member)],
    mark(machine.state),
    revision === group.revision ? code(revision) : h("span.soft", {}, code(revision), " outdated"),
    h("time", { datetime: machine.launched_at, title: `launched ${machine.launched_at}` }, age(machine.age_seconds)),
    ip && code(port === null ? ip : `${ip}:${port}`),
    h("div.notes", {}, notes, h("div.links", {}, whyButton(id), logButton(id))),
  ]);
}

/**
 * @param {MachinePage} page
 * @param {number} offset
 */
function pager({ matching, machines }, offset) {
  const last = (Math.ceil(matching / PAGE_SIZE) - 1) * PAGE_SIZE;
  const asked = state.filter.offset;
  /** @type {[string, number][]} */
  const moves = [["First", 0], ["Previous", Math.max(0, asked - PAGE_SIZE)], ["Next", Math.min(last, asked + PAGE_SIZE)], ["Last", last]];
  return h(
    "div.pager.spread",
    {},
    h("span.soft", {}, `${count(offset + 1)}–${count(offset + machines.length)} of ${count(matching)}`),
    h("div.actions", {}, moves.map(([label, to]) => button(label, () => refilter({ offset: to }), { unavailable: to === asked }))),
  );
}
