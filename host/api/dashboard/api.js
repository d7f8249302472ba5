// Requests to the host that served the page. Paths are relative, so a proxy may add a prefix.

import { signOut } from "./session.js";
import { state } from "./state.js";

/** Longer than a host waits for a leader. */
const ANSWER_TIMEOUT = 25_000;

/** The host answered, and said no. */
export class Refusal extends Error {
  /** @param {{ code: string, message: string }} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error */
export function reasonOf(error) {
  return error instanceof Refusal ? error.message : "the host does not answer";
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options) {
  const { token } = state;
  const response = await fetch(`v1/${path}`, { ...options, cache: "no-store", headers: { Authorization: `Bearer ${token}` } });
  if (response.ok) return response;
  if (response.status === 401 && state.token === token) signOut("The host does not accept this token. It may have been revoked, or have expired.");
  // What a proxy says is not in the API's shape.
  const body = await response.json().catch(() => null);
  throw new Refusal(body?.error?.code ? body.error : { code: "", message: `the answer was HTTP ${response.status}` });
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
export async function get(path, signal, timeout = ANSWER_TIMEOUT) {
  return (await request(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]) })).json();
}

/** @param {string} path */
export async function post(path) {
  return (await request(path, { method: "POST", signal: AbortSignal.timeout(ANSWER_TIMEOUT) })).json();
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
