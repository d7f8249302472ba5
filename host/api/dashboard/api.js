// Requests to the host that served the page. Paths are relative, so a proxy may add a prefix.

import { signOut } from "./session.js";
import { state } from "./state.js";

/** Longer than a host waits for a leader. */
const ANSWER_TIMEOUT = 25_000;
/** Three missed heartbeats. */
const SILENCE_TIMEOUT = 6_500;
/** The least time between two batches of a stream, so that a busy cluster leaves the page time for its user. */
const BATCH_PAUSE = 250;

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
  if (response.status === 401 && state.token === token) signOut("The host does not accept this token.");
  // What a proxy says is not in the API's shape.
  const body = await response.json().catch(() => null);
  throw new Refusal(body?.error?.code ? body.error : { code: "", message: `the answer was HTTP ${response.status}` });
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
export async function get(path, signal) {
  return (await request(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(ANSWER_TIMEOUT)]) })).json();
}

/** @param {string} path */
export async function post(path) {
  return (await request(path, { method: "POST", signal: AbortSignal.timeout(ANSWER_TIMEOUT) })).json();
}

/**
 * Hands over a stream's lines in batches, until it ends. It fails on silence.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(lines: string[]) => void} receive
 */
export async function stream(path, signal, receive) {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), ANSWER_TIMEOUT);
  /** @type {string[]} */
  let batch = [];
  let resting = false;
  const handOver = () => {
    if (resting || !batch.length || signal.aborted || silence.signal.aborted) return;
    const lines = batch;
    [batch, resting] = [[], true];
    void pause(BATCH_PAUSE).then(() => {
      resting = false;
      handOver();
    });
    receive(lines);
  };
  try {
    const { body } = await request(path, { signal: AbortSignal.any([signal, silence.signal]) });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    while (reader) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_TIMEOUT);
      const { done, value } = await reader.read();
      if (done || signal.aborted) return;
      const lines = (unfinished + value).split("\n");
      unfinished = lines.pop() ?? "";
      batch = batch.concat(lines.filter(Boolean));
      handOver();
    }
  } finally {
    clearTimeout(timer);
    silence.abort();
  }
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
