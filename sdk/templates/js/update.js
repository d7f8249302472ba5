// Labels each machine with the reason for which it is leaving.

import { Effect, Step, definePolicy, setting } from "./sdk/js/reeve.js";

export default definePolicy({
  description: "The POLICY_NAME policy",
  settings: { label: setting.text("leaving") },

  handle(disruption, settings, results) {
    const result = results.at(0);
    if (!result) return Step.run(Effect.label({ [settings.label]: disruption.reason })).because("labelling");
    return result.kind === "error" ? Step.failed(result.message) : Step.done();
  },
});
