// Pause, resume, promote and undo.

import { Refusal, post, reasonOf } from "./api.js";
import { h } from "./dom.js";
import { state, update } from "./state.js";
import { button, code, prose } from "./view-parts.js";

/** @import { Group, Verb } from "./types.js" */

/** A failure stays until it is dismissed. */
const SUCCESS_SHOWN_FOR = 15_000;
/** @type {[Verb, string][]} */
const LABELS = [["pause", "Pause"], ["resume", "Resume"], ["promote", "Promote"], ["undo", "Undo"]];
/**
 * The condition from which each command is the usual way on.
 * @type {Partial<Record<Verb, string>>}
 */
const ENDS = { resume: "paused", promote: "at-canary" };

/**
 * Whether this command is the way on.
 * @param {Verb} verb
 * @param {Group} group
 */
function isAdvised(verb, { phase, conditions }) {
  return phase === "paused" && !!conditions?.some(({ kind }) => kind === ENDS[verb]);
}

/**
 * Whether the host might do something for it. The last word is the host's.
 * @param {Verb} verb
 * @param {Group} group
 */
function applies(verb, group) {
  const { phase, destroying } = group;
  if (destroying) return false;
  if (verb === "pause") return !isAdvised("resume", group);
  if (verb === "resume") return phase === "blocked" || (phase === "paused" && !isAdvised("promote", group));
  return verb !== "promote" || phase !== "steady";
}

function mayCommand() {
  return state.access === "full" && state.link.kind === "live" && !state.commanding;
}

/** @param {Group} group */
export function actions(group) {
  const readOnly = state.access === "read";
  const buttons = LABELS.map(([verb, label]) =>
    button(label, () => (verb === "undo" ? update({ confirming: true }) : command(verb, group)), {
      unavailable: !mayCommand() || !applies(verb, group),
      class: isAdvised(verb, group) ? "primary" : null,
      "aria-describedby": readOnly ? "read-only" : null,
    }),
  );
  return h("div.actions", { role: "group", "aria-label": "Rollout actions" }, readOnly && h("span.soft", { id: "read-only" }, "These need the full token"), buttons);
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
  const close = () => update({ confirming: false });
  return h(
    "dialog.confirm",
    { modal: state.confirming, "aria-labelledby": "undo-title", oncancel: close },
    h("h2", { id: "undo-title" }, `Undo the rollout of ${group.name}?`),
    h("p", {}, "The group leaves revision ", code(group.revision), " for the last one that worked, and its machines are rolled back."),
    h(
      "div.actions",
      {},
      button("Cancel", close),
      button("Undo rollout", () => command("undo", group), { class: "danger", unavailable: !mayCommand() }),
    ),
  );
}

/**
 * @param {Verb} verb
 * @param {Group} group
 */
async function command(verb, { name }) {
  // The button is not redrawn between the clicks of a quick double click.
  if (!mayCommand()) return;
  update({ commanding: true, confirming: false, outcome: null });
  try {
    const { message } = await post(`groups/${encodeURIComponent(name)}/rollout/${verb}`);
    const said = { text: message, failed: false };
    update({ commanding: false, outcome: said });
    setTimeout(() => state.outcome === said && update({ outcome: null }), SUCCESS_SHOWN_FOR);
  } catch (error) {
    const certain = error instanceof Refusal && ["refused", "not_found", "forbidden", "unauthorized"].includes(error.code);
    const verdict = certain ? `Cannot ${verb}` : `The ${verb} may or may not have been stored`;
    update({ commanding: false, outcome: { text: `${verdict}: ${reasonOf(error)}`, failed: true } });
  }
}
