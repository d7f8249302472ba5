// Pause, resume, promote, retry and undo.

import { Refusal, post, reasonOf } from "./api.js";
import { h } from "./dom.js";
import { state, update } from "./state.js";
import { button, code, prose } from "./view-parts.js";

/** @import { Group, Verb } from "./types.js" */

/** A failure stays until it is dismissed. */
const SUCCESS_SHOWN_FOR = 15_000;
/** @type {[Verb, string][]} */
const LABELS = [["pause", "Pause"], ["resume", "Resume"], ["promote", "Promote"], ["retry", "Retry"], ["undo", "Undo"]];

/**
 * @param {Group} group
 * @param {string} wanted
 */
export function hasCondition({ conditions }, wanted) {
  return !!conditions?.some(({ kind }) => kind === wanted);
}

/** @type {Record<Verb, (group: Group) => unknown>} */
const APPLIES = {
  pause: (group) => !hasCondition(group, "paused"),
  resume: (group) => hasCondition(group, "paused"),
  promote: (group) => group.promotable,
  retry: (group) => group.halted,
  undo: (group) => group.undo_target,
};

/**
 * The command that is the usual way on.
 * @param {Group} group
 */
function advised(group) {
  if (group.halted) return "retry";
  if (hasCondition(group, "paused")) return "resume";
  return group.phase === "paused" && group.promotable ? "promote" : null;
}

function mayCommand() {
  return !!state.access && state.access.role !== "read" && state.link.kind === "live" && !state.commanding;
}

/** @param {Group} group */
export function actions(group) {
  const readOnly = state.access?.role === "read";
  const confirm = () => update({ confirming: { from: group.revision, to: group.undo_target ?? "" } });
  const buttons = LABELS.map(([verb, label]) =>
    button(label, () => (verb === "undo" ? confirm() : command(verb, group)), {
      unavailable: !mayCommand() || group.destroying || !APPLIES[verb](group),
      class: advised(group) === verb ? "primary" : null,
      "aria-describedby": readOnly ? "read-only" : null,
    }),
  );
  return h("div.actions", { role: "group", "aria-label": "Rollout actions" }, readOnly && h("span.soft", { id: "read-only" }, "These need the role operate"), buttons);
}

/** What the host said to the last command. */
export function outcome() {
  const said = state.outcome;
  const dismiss = button("Dismiss", () => update({ outcome: null }), { class: "plain" });
  const message = said && h("div.callout", { class: said.failed ? "bad" : "good" }, h("p", {}, prose(said.text)), dismiss);
  return h("div.outcome", { role: "status", "aria-label": "Outcome" }, message);
}

/** @param {Group} group */
export function undoDialog(group) {
  const close = () => update({ confirming: null });
  // As they were when the dialog opened: the host refuses if someone has moved the group since.
  const { from, to } = state.confirming ?? { from: "", to: "" };
  const effect =
    from === to
      ? ["The group stays at revision ", code(to), ", and goes back to the health check before."]
      : ["The group leaves revision ", code(from), " for revision ", code(to), ", and its machines are rolled back."];
  return h(
    "dialog.confirm",
    { modal: Boolean(state.confirming), "aria-labelledby": "undo-title", oncancel: close },
    h("h2", { id: "undo-title" }, `Undo the rollout of ${group.name}?`),
    h("p", {}, effect),
    h(
      "div.actions",
      {},
      button("Cancel", close),
      button("Undo rollout", () => command("undo", group, `?to=${encodeURIComponent(to)}`), { class: "danger", unavailable: !mayCommand() }),
    ),
  );
}

/**
 * @param {Verb} verb
 * @param {Group} group
 */
async function command(verb, { name }, query = "") {
  // The button is not redrawn between the clicks of a quick double click.
  if (!mayCommand()) return;
  update({ commanding: true, confirming: null, outcome: null });
  try {
    const { message } = await post(`groups/${encodeURIComponent(name)}/rollout/${verb}${query}`);
    const said = { text: message, failed: false };
    update({ commanding: false, outcome: said });
    setTimeout(() => state.outcome === said && update({ outcome: null }), SUCCESS_SHOWN_FOR);
  } catch (error) {
    const certain = error instanceof Refusal && ["refused", "not_found", "forbidden", "unauthorized"].includes(error.code);
    const verdict = certain ? `Cannot ${verb}` : `The ${verb} may or may not have been stored`;
    update({ commanding: false, outcome: { text: `${verdict}: ${reasonOf(error)}`, failed: true } });
  }
}
