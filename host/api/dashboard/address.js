// What the fragment of the URL says: a page and the drawer that is open over it, or a token to sign in with.

import { signIn } from "./session.js";
import { NEW_PAGE, state, update } from "./state.js";

/** @import { Drawer, Place } from "./state.js" */

/** Whether the step before this one in the browser's history is the same page without a drawer. */
let mayGoBack = false;

/** @param {string} name */
export function groupAddress(name) {
  return `#/groups/${encodeURIComponent(name)}`;
}

export function readAddress() {
  if (location.hash.startsWith("#token=")) {
    const token = decode(location.hash.slice("#token=".length));
    history.replaceState(null, "", location.pathname);
    signIn(token);
  }
  const [path, query = ""] = location.hash.split("?");
  const [kind, subject] = query.split("=");
  /** @type {Drawer | null} */
  const drawer = (kind === "why" || kind === "log") && subject ? { kind, subject: decode(subject) } : null;
  const place = placeOf(path);
  mayGoBack = false;
  update(JSON.stringify(place) === JSON.stringify(state.place) ? { drawer } : { ...NEW_PAGE, place, drawer });
}

/**
 * A drawer is a step in the browser's history, so that Back closes it.
 * @param {Drawer["kind"]} kind
 * @param {string} subject
 */
export function openDrawer(kind, subject) {
  history.pushState(null, "", `${pageAddress()}?${kind}=${encodeURIComponent(subject)}`);
  mayGoBack = true;
  update({ drawer: { kind, subject } });
}

export function closeDrawer() {
  update({ drawer: null });
  if (mayGoBack) history.back();
  else history.replaceState(null, "", pageAddress());
  mayGoBack = false;
}

function pageAddress() {
  return location.hash.split("?")[0] || "#/";
}

/**
 * @param {string} path
 * @returns {Place}
 */
function placeOf(path) {
  const [, page, name] = path.split("/");
  if (page === "groups" && name) return { page: "group", group: decode(name) };
  return { page: page === "policies" || page === "events" ? page : "overview" };
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
