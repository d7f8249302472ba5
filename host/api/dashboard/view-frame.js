// What surrounds every page: the navigation, and the state of the connection.

import { groupAddress } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { leave } from "./session.js";
import { state } from "./state.js";
import { drawerDialog } from "./view-drawer.js";
import { eventsPage } from "./view-events.js";
import { groupPage } from "./view-group.js";
import { overviewPage } from "./view-overview.js";
import { button, callout, empty, mark, toneOf } from "./view-parts.js";
import { policiesPage } from "./view-policies.js";

/** @import { Child } from "./dom.js" */

const PAGES = { overview: overviewPage, policies: policiesPage, events: eventsPage, group: groupPage };
const LINKS = { connecting: "Connecting", live: "Live", lost: "Connection lost", leaderless: "No leader" };

export function frame() {
  const { status, link, place } = state;
  const waiting = link.kind === "connecting" && empty("Connecting…");
  const page = h("div.page", { key: JSON.stringify(place), class: link.reason && "stale" }, status ? PAGES[place.page](status) : waiting);
  return [
    button("Skip to content", () => document.querySelector("main")?.focus(), { class: "skip" }),
    sidebar(),
    h("main", { tabindex: -1 }, h("div.trouble", { role: "alert" }, trouble()), page),
    drawerDialog(),
  ];
}

function trouble() {
  const { link, status } = state;
  const shown = status ? " This is the last known state." : "";
  return link.reason && callout("bad", h("strong", {}, LINKS[link.kind]), `: ${link.reason}. Trying again.${shown}`);
}

function sidebar() {
  const { status, place, link, access } = state;
  const failing = status?.policies.filter((policy) => policy.error).length ?? 0;
  const groups = (status?.groups ?? []).map((group) =>
    entry(
      groupAddress(group.name),
      place.group === group.name,
      h("span.mark", { class: toneOf(group.phase), title: group.phase }, h("span.name", {}, group.name)),
      h("span.soft", {}, `${count(group.ready)}/${count(group.target)}`),
    ),
  );
  return h(
    "aside.sidebar",
    {},
    h("div.brand", {}, h("img", { src: "dashboard/icon.svg", alt: "" }), "Reeve", h("span.soft.name", {}, status?.cluster)),
    h(
      "nav",
      { "aria-label": "Pages", tabindex: -1 },
      entry("#/", place.page === "overview", "Overview"),
      entry("#/events", place.page === "events", "Events"),
      entry("#/policies", place.page === "policies", "Policies", failing > 0 && h("span.pill.bad", {}, `${failing} failing`)),
      groups.length > 0 && h("h2", {}, "Groups"),
      groups,
    ),
    h(
      "footer",
      {},
      h("span", { role: "status", "aria-label": "Connection" }, mark(link.kind, LINKS[link.kind])),
      access && h("span.tag", { title: `role ${access.role}` }, access.name),
      button("Sign out", leave, { class: "plain" }),
    ),
  );
}

/**
 * @param {string} href
 * @param {boolean} current
 * @param {Child[]} content
 */
function entry(href, current, ...content) {
  return h("a", { key: href, href, "aria-current": current ? "page" : null }, content);
}
