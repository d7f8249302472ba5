// Keeps the target at or above `floor`.

import { Answer, SettingsError, definePolicy, setting, withoutRemovals } from "./sdk/js/reeve.js";

export default definePolicy({
  description: "The POLICY_NAME policy",
  settings: { floor: setting.integer(2) },

  validate(settings) {
    if (settings.floor < 0) throw new SettingsError("floor: it cannot be negative");
  },

  autoscale(_fleet, settings, proposal) {
    if (proposal.target >= settings.floor) return Answer.keep();
    return Answer.amend({ ...withoutRemovals(proposal), target: settings.floor }, `the floor is ${settings.floor}`);
  },
});
