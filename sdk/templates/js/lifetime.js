// Replaces machines that are older than `max_age`, one at a time.

import { Answer, definePolicy, setting } from "./sdk/js/reeve.js";

export default definePolicy({
  description: "The POLICY_NAME policy",
  settings: { max_age: setting.duration("30d") },

  lifetime(fleet, settings, proposal) {
    const overdue = fleet.machines.filter((machine) => machine.age >= settings.max_age);
    const left = fleet.machines.map((machine) => settings.max_age - machine.age).filter((span) => span > 0);
    const nextExpiry = Math.min(...left);
    if (overdue.length === 0) return Answer.keep().wakeAfter(nextExpiry);
    proposal.overdue.push(...overdue);
    const [oldest] = overdue.filter((machine) => !machine.protected).sort((one, other) => other.age - one.age);
    if (oldest && fleet.machines.every((machine) => machine.ready && !machine.disrupted)) {
      proposal.rotate.push(oldest.id);
    }
    return Answer.amend(proposal, `${overdue.length} overdue`).wakeAfter(nextExpiry);
  },
});
