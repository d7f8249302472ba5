// Promotes a canary whose signal `errors` is low, and undoes one whose signal is high.

import { Ruling, definePolicy, setting } from "./sdk/js/reeve.js";

export default definePolicy({
  description: "The POLICY_NAME policy",
  scope: "named",
  signals: ["errors"],
  settings: { max: setting.number(0.01) },

  judge({ signals: { errors } }, settings) {
    if (errors?.value === undefined || errors.error) return Ruling.hold("the errors are not known");
    return errors.value > settings.max ? Ruling.abort("too many errors") : Ruling.promote("few errors");
  },
});
