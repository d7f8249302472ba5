// What the fragment of the URL says: a page, or a token to sign in with.

import { signIn } from "./session.js";
import { NO_FILTER, update } from "./state.js";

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
  update({ place: place(), filter: NO_FILTER, details: null, detailsError: "", why: null, confirming: false, outcome: null });
}

/** @returns {import("./state.js").Place} */
function place() {
  const [, page, name] = location.hash.split("/");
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
