// The policies, in the order in which they run.

import { h } from "./dom.js";
import { code, empty, heading, mark, panel, prose, row, table } from "./view-parts.js";

/** @import { Policy, Status } from "./types.js" */

/** @param {Status} status */
export function policiesPage({ policies }) {
  const loaded = policies.filter((policy) => policy.state === "active" || policy.state === "shadow");
  const rejected = policies.filter((policy) => !loaded.includes(policy));
  const rejectedRow = (/** @type {Policy} */ policy) => row(policy.name, [h("span.strong", {}, policy.name), mark(policy.state), error(policy)]);
  return [
    heading("Policies", "Highest priority first. A serial policy waits for all before it, and holds all after it."),
    rejected.length > 0 && panel("Not in force", null, table(["Policy", "State", "Error"], rejected.map(rejectedRow))),
    panel(
      "In order",
      null,
      loaded.length
        ? table(["#", "Policy", "State", "Kinds", "Priority", "Groups", "About"], loaded.map(loadedRow))
        : empty("No policy is loaded."),
    ),
  ];
}

/**
 * @param {Policy} policy
 * @param {number} index
 */
function loadedRow(policy, index) {
  return row(policy.name, [
    h("span.soft", {}, index + 1),
    [h("p.strong", {}, policy.name), h("p.soft", {}, code(policy.module))],
    policy.error ? mark("failed", `${policy.state}, failing`) : mark(policy.state),
    policy.kinds.join(", "),
    [policy.priority, policy.serial && h("span.tag", {}, "serial")],
    policy.scope,
    [h("p.soft", {}, policy.description), error(policy)],
  ]);
}

/** @param {Policy} policy */
function error(policy) {
  return policy.error && h("p.bad.tinted.lines", {}, prose(policy.error));
}
