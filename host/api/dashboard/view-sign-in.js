// Asks for a token.

import { h } from "./dom.js";
import { mayCarryToken, signIn } from "./session.js";
import { state } from "./state.js";
import { code } from "./view-parts.js";

export function signInForm() {
  const brand = h("h1.brand", {}, h("img", { src: "dashboard/icon.svg", alt: "" }), "Reeve");
  if (!mayCarryToken) {
    const why = "This page came over plain HTTP, so a token would cross the network in the clear.";
    const fix = ["Open it by HTTPS or through a tunnel. If the network is encrypted, start the host with ", code("--allow-plain-http"), "."];
    return h("main.sign-in", {}, h("form.panel", {}, brand, h("p.bad.tinted", { role: "alert" }, why), h("p.soft", {}, ...fix)));
  }
  const onsubmit = (/** @type {SubmitEvent & { target: HTMLFormElement }} */ event) => {
    event.preventDefault();
    signIn(String(new FormData(event.target).get("token")).trim());
  };
  return h(
    "main.sign-in",
    {},
    h(
      "form.panel",
      { onsubmit },
      brand,
      h("label", { for: "token" }, "Token"),
      h("input", { id: "token", name: "token", type: "password", autocomplete: "current-password", required: "" }),
      h("p.bad.tinted", { role: "alert" }, state.refusal),
      h("button.primary", { type: "submit" }, "Sign in"),
      h("p.soft", {}, "One from ", code("reeve token create"), ", or the host's ", code("REEVE_TOKEN"), ", or the file ", code("token"), " in its state directory."),
    ),
  );
}
