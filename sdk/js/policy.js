/** @import * as sdk from "./reeve.js" */

const KIND_OF_FUNCTION = {
  assess: "update",
  handle: "update",
  selfUpdate: "self-update",
  lifetime: "lifetime",
  autoscale: "autoscale",
  arrive: "lifecycle",
  depart: "lifecycle",
  judge: "rollout",
};

const KEYS = [
  ...["version", "description", "priority", "serial", "timeout", "onFailure", "scope", "grants", "signals"],
  ...["attributes", "settings", "validate", ...Object.keys(KIND_OF_FUNCTION)],
];

/** @type {typeof sdk.definePolicy} */
export function definePolicy(policy) {
  const unknown = Object.keys(policy).find((key) => !KEYS.includes(key));
  if (unknown) throw new TypeError(`a policy has no \`${unknown}\`: use one of ${KEYS.join(", ")}`);
  return policy;
}

/**
 * The kinds for which a policy has functions.
 * @param {sdk.Policy} policy
 * @returns {string[]}
 */
export function kindsOf(policy) {
  return [...new Set(Object.entries(KIND_OF_FUNCTION).flatMap(([name, kind]) => (name in policy ? [kind] : [])))];
}
