/** @import * as sdk from "./reeve.js" */

/**
 * @template Verdict
 * @implements {sdk.Reply<Verdict>}
 */
export class Reply {
  /**
   * @param {"Answer" | "Assessment" | "Step" | "Ruling"} family They share tags, but not functions.
   * @param {Verdict} verdict
   * @param {sdk.Reply<Verdict>["notes"]} notes
   */
  constructor(family, verdict, notes = { message: "", attributes: {} }) {
    this.family = family;
    this.verdict = verdict;
    this.notes = notes;
  }

  /** @param {string} message */
  because(message) {
    return this.#with({ message });
  }

  /** @param {number | undefined} wait */
  wakeAfter(wait) {
    return wait === undefined ? this : this.#with({ wakeAfter: Math.min(wait, this.notes.wakeAfter ?? wait) });
  }

  /** @param {unknown} state */
  remember(state) {
    return this.#with({ state: JSON.stringify(state ?? null) });
  }

  /** @param {sdk.Labels} attributes */
  withAttributes(attributes) {
    return this.#with({ attributes });
  }

  /**
   * @param {Partial<sdk.Reply<Verdict>["notes"]>} changes
   * @returns {Reply<Verdict>}
   */
  #with(changes) {
    return new Reply(this.family, this.verdict, { ...this.notes, ...changes });
  }
}

/**
 * @template {"Answer" | "Assessment" | "Step" | "Ruling"} Family
 * @template const Verdict
 * @param {Family} family
 * @param {Verdict} verdict
 */
const reply = (family, verdict, why = "") => new Reply(family, verdict).because(why);

/** @type {typeof sdk.Answer} */
export const Answer = {
  keep: () => reply("Answer", { tag: "keep" }),
  amend: (proposal, why) => reply("Answer", { tag: "amend", val: proposal }, why),
  pending: (why) => reply("Answer", { tag: "pending" }, why),
};

/** @type {typeof sdk.Assessment} */
export const Assessment = {
  abstain: () => reply("Assessment", { tag: "abstain" }),
  takePart: () => reply("Assessment", { tag: "take-part" }),
  claim: (fields) => reply("Assessment", { tag: "claim", val: fields }),
  defer: (why) => reply("Assessment", { tag: "defer" }, why),
};

/** @type {typeof sdk.Step} */
export const Step = {
  done: () => reply("Step", { tag: "done" }),
  run: (...effects) => reply("Step", { tag: "pending", val: effects }),
  wait: (wait, why) => Step.run().because(why).wakeAfter(wait),
  failed: (why) => reply("Step", { tag: "failed" }, why),
};

/** @type {typeof sdk.Ruling} */
export const Ruling = {
  hold: (why) => reply("Ruling", { tag: "hold" }, why),
  promote: (why) => reply("Ruling", { tag: "promote" }, why),
  abort: (why) => reply("Ruling", { tag: "abort" }, why),
};

/**
 * @param {string} kind
 * @param {Record<string, unknown> & { timeout?: number }} details
 * @returns {sdk.Effect}
 */
const effect = (kind, { timeout, ...request }) => ({ kind, request, timeout });

/** @type {typeof sdk.Effect} */
export const Effect = {
  exec: (command, options) => effect("exec", { command, ...options }),
  http: (url, options) => effect("http", { url, ...options }),
  label: (set, options) => effect("label", { set, ...options }),
  cordon: (options) => effect("cordon", { ...options }),
  drain: (options) => effect("drain", { ...options }),
};
