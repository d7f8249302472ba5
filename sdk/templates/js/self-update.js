// Has the machines that are labelled as canaries go first.

import { Answer, definePolicy, setting } from "./sdk/js/reeve.js";

export default definePolicy({
  description: "The POLICY_NAME policy",
  settings: { label: setting.text("canary") },

  selfUpdate(_fleet, settings, proposal) {
    const canaries = proposal.queue.filter((machine) => machine.labels[settings.label] === "true" && !machine.leader);
    if (canaries.length === 0) return Answer.keep();
    return Answer.amend({ ...proposal, queue: [...new Set([...canaries, ...proposal.queue])] }, "canaries go first");
  },
});
