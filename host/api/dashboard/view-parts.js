// The pieces that several views are made of.

import { openDrawer } from "./address.js";
import { h } from "./dom.js";
import { clock, plain } from "./format.js";
import { state } from "./state.js";

/** @import { Child } from "./dom.js" */

/** The colours of phases, states, outcomes and kinds of event. Any other word is quiet. */
const TONES = {
  good: ["steady", "ready", "done", "active", "completed", "updated", "leader", "live"],
  busy: ["scaling", "updating", "starting", "compiling", "pending", "in-progress", "applied", "scaled", "launched", "operator"],
  held: ["paused", "undone", "shadow", "refused", "connecting", "disruption"],
  bad: ["blocked", "unready", "failed", "halted", "rejected", "launch-failed", "unhealthy", "lost", "leaderless", "not answering"],
};

/** @param {string} word */
export function toneOf(word) {
  return Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "quiet";
}

/**
 * A word behind a dot of its colour.
 * @param {string} word
 */
export function mark(word, text = word) {
  return h("span.mark", { class: toneOf(word) }, text);
}

/**
 * @param {string} title
 * @param {Child | Child[]} tools What stands opposite the title.
 * @param {(Child | Child[])[]} body
 */
export function panel(title, tools, ...body) {
  const header = h("header", {}, h("h2", {}, title), tools);
  return h("section.panel", { key: title, "aria-label": title, tabindex: -1 }, header, ...body);
}

/**
 * Each cell carries its column's title, for a narrow window, which has no room for columns.
 * @param {string[]} titles
 * @param {ReturnType<typeof row>[]} rows
 */
export function table(titles, rows) {
  const head = h("tr", {}, titles.map((title) => h("th", { scope: "col" }, title)));
  const body = rows.map(({ key, cells }) => h("tr", { key }, cells.map((cell, index) => h("td", { "data-title": titles[index] }, cell))));
  return h("div.scrolls", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/**
 * @param {string} key
 * @param {(Child | Child[])[]} cells
 */
export function row(key, cells) {
  return { key, cells };
}

/**
 * A button that keeps the focus when it becomes unavailable, as a disabled one would not.
 * @param {string} label
 * @param {() => void} act
 * @param {{ unavailable?: boolean } & import("./dom.js").Props} props
 */
export function button(label, act, { unavailable = false, ...props } = {}) {
  const onclick = unavailable ? null : act;
  return h("button", { key: label, type: "button", "aria-disabled": unavailable || null, onclick, ...props }, label);
}

/** @param {string} subject A group's name or a machine's id. */
export function whyButton(subject) {
  return button("Why?", () => openDrawer("why", subject), { class: "why", "aria-label": `Why? ${subject}` });
}

/** @param {string} machine */
export function logButton(machine) {
  return button("Log", () => openDrawer("log", machine), { class: "log-link", "aria-label": `Log of ${machine}` });
}

/**
 * It opens at the log's end, and stays there as lines are added.
 * @param {string} machine
 * @param {string} text
 */
export function logBox(machine, text) {
  return h("div.log", { tabindex: 0, role: "group", "aria-label": `The log of ${machine}` }, h("pre", {}, plain(text)));
}

/** @param {import("./types.js").FleetEvent} event */
export function sender({ by }) {
  return by && h("span.tag", {}, `by ${by}`);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {(value: string) => void} change
 */
export function searchBox(label, value, change) {
  const oninput = (/** @type {{ target: HTMLInputElement }} */ event) => change(event.target.value);
  return h("input", { type: "search", "aria-label": label, placeholder: label, maxlength: 200, spellcheck: false, value, oninput });
}

/**
 * @param {number} part
 * @param {number} whole
 * @param {string} tone
 */
export function meter(part, whole, tone) {
  const width = `${whole ? Math.min(100, (100 * part) / whole) : 0}%`;
  return h("span.meter", { class: tone, "aria-hidden": true }, h("span", { style: { width } }));
}

/**
 * @param {"held" | "bad"} tone
 * @param {Child[]} content
 */
export function callout(tone, ...content) {
  return h("div.callout", { class: tone }, content);
}

/** @param {string} at */
export function time(at) {
  return h("time", { datetime: at, title: at }, clock(at));
}

/** @param {Child[]} content */
export function empty(...content) {
  return h("p.empty", {}, content);
}

/** Stands for details of the group that have not come. */
export function notLoaded() {
  return empty(state.detailsError || state.link.reason ? "This cannot be read just now." : "Loading…");
}

/** @param {string} text */
export function code(text) {
  return h("code", {}, text);
}

/**
 * @param {string} title
 * @param {string} subtitle
 */
export function heading(title, subtitle) {
  return h("header.heading", {}, h("div", {}, h("h1", {}, title), h("p.soft", {}, subtitle)));
}

/**
 * A sentence from the host, which puts commands between backticks.
 * @param {string} text
 */
export function prose(text) {
  return plain(text).split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code.quoted", {}, part) : part));
}
