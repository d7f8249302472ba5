// The token. It is kept for this tab only, and never in a cookie, so no other site can use it.

import { NEW_PAGE, update } from "./state.js";

const KEY = "reeve-token";

/** Browsers count HTTPS and loopback as secure. */
export const mayCarryToken = isSecureContext || document.body.hasAttribute("data-allow-plain-http");

/** @param {string} token */
export function signIn(token) {
  if (!mayCarryToken) return signOut();
  if (!/^[ -~]+$/.test(token)) return signOut("A token is one line of plain ASCII characters.");
  withStorage((storage) => storage.setItem(KEY, token));
  update({ token, refusal: "", access: null });
}

export function signOut(refusal = "") {
  withStorage((storage) => storage.removeItem(KEY));
  update({ ...NEW_PAGE, token: null, refusal, access: null, status: null, events: [], eventSearch: "", drawer: null });
}

/** Leaves nothing of where the user was. One whose token is refused signs in again at the same place. */
export function leave() {
  history.replaceState(null, "", location.pathname);
  update({ place: { page: "overview" } });
  signOut();
}

export function resumeSession() {
  if (!mayCarryToken) return signOut();
  withStorage((storage) => update({ token: storage.getItem(KEY) }));
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch (error) {
    // Where the browser allows no storage, the token lasts until the page is left.
    if (!(error instanceof DOMException)) throw error;
  }
}
