// The drawer over a page, with the answer to a "why?" or with a machine's log.

import { closeDrawer } from "./address.js";
import { h } from "./dom.js";
import { state } from "./state.js";
import { button, callout, code, empty, logBox } from "./view-parts.js";
import { explanation } from "./view-why.js";

const TITLES = { why: "Why? ", log: "Log of " };

export function drawerDialog() {
  const { drawer } = state;
  // The content fills the dialog, so a click on the dialog itself is one on its backdrop.
  const onclick = (/** @type {MouseEvent} */ event) => event.target === event.currentTarget && closeDrawer();
  return h("dialog.drawer", { modal: Boolean(drawer), "aria-labelledby": "drawer-title", oncancel: closeDrawer, onclick }, drawer && content(drawer));
}

/** @param {import("./state.js").Drawer} drawer */
function content({ kind, subject, explained, log, error }) {
  const answer = explained ? explanation(explained) : log && output(subject, log);
  // The dialog covers the page's own notice.
  const trouble = state.link.reason ?? error;
  return h(
    "div",
    {},
    h("header.spread", {}, h("h2", { id: "drawer-title" }, TITLES[kind], code(subject)), button("Close", closeDrawer)),
    trouble && callout("bad", `This cannot be ${answer ? "kept up to date" : "read"}: ${trouble}`),
    answer ?? (!trouble && empty("Asking the leader…")),
  );
}

/**
 * @param {string} machine
 * @param {import("./types.js").Log} log
 */
function output(machine, { text, ended }) {
  return [ended && h("p.block.soft", {}, "The machine is gone."), text ? logBox(machine, text) : empty("It has written nothing.")];
}
