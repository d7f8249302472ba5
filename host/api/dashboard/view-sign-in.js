// Asks for a token.

import { h } from "./dom.js";
import { signIn } from "./session.js";
import { state } from "./state.js";
import { code } from "./view-parts.js";

export function signInForm() {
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
      h("h1.brand", {}, h("img", { src: "dashboard/icon.svg", alt: "" }), "Reeve"),
      h("label", { for: "token" }, "Token"),
      h("input", { id: "token", name: "token", type: "password", autocomplete: "current-password", required: "" }),
      h("p.bad.tinted", { role: "alert" }, state.refusal),
      h("button.primary", { type: "submit" }, "Sign in"),
      h("p.soft", {}, "The host's ", code("REEVE_TOKEN"), ", or the file ", code("token"), " in its state directory. The read-only token works too."),
    ),
  );
}
