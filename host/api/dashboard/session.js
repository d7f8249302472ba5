// The token. It is kept for this tab only, and never in a cookie, so no other site can use it.

import { update } from "./state.js";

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
  update({ token: null, refusal, access: null, status: null, events: [], details: null, why: null, confirming: false });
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
