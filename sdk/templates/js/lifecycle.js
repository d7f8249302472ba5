// Labels each machine with its address before it serves, and says why it has left.

import { Effect, Step, definePolicy, setting } from "./sdk/js/reeve.js";

export default definePolicy({
  description: "The POLICY_NAME policy",
  settings: { label: setting.text("address") },

  arrive({ machine }, settings, results) {
    const result = results.at(0);
    if (!result) return Step.run(Effect.label({ [settings.label]: machine.ip ?? "" })).because("labelling");
    return result.kind === "error" ? Step.failed(result.message) : Step.done();
  },

  depart({ machine, reason }) {
    return Step.done().because(`${machine.id} has left: ${reason}`);
  },
});
