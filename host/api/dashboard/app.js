// Wires the page together: what a change of state restarts, and when the page is drawn.

import { readAddress } from "./address.js";
import { restartDetails } from "./details.js";
import { draw } from "./dom.js";
import { restartFeed } from "./feed.js";
import { resumeSession } from "./session.js";
import { frame } from "./view-frame.js";
import { signInForm } from "./view-sign-in.js";
import { onUpdate, state } from "./state.js";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

let drawing = false;
/** The view that is in the document, and whether details can be fetched for it and about what. */
let [drawn, wanted] = ["", ""];

function redraw() {
  drawing = false;
  draw(root, state.token ? frame() : [signInForm()]);
  document.title = [state.token && state.place.group, state.status?.cluster, "Reeve"].filter(Boolean).join(" · ");
  const view = state.token ? JSON.stringify(state.place) : "sign-in";
  if (view === drawn) return;
  // As after following a link to another document.
  if (!state.token || drawn) root.querySelector(state.token ? "main" : "input")?.focus({ preventScroll: true });
  scrollTo(0, 0);
  drawn = view;
}

onUpdate((change) => {
  if ("token" in change) restartFeed();
  const wanting = JSON.stringify([state.link.kind === "live", state.drawer?.kind, state.drawer?.subject]);
  if ("filter" in change || wanting !== wanted) {
    wanted = wanting;
    restartDetails();
  }
  if (!drawing) requestAnimationFrame(redraw);
  drawing = true;
});

addEventListener("hashchange", readAddress);
document.addEventListener("visibilitychange", restartFeed);
addEventListener("keydown", (event) => {
  const search = root.querySelector("input[type=search]");
  const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement);
  if (event.key === "/" && plain && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});

resumeSession();
readAddress();
