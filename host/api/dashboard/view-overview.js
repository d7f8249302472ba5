// The cluster at a glance: its groups, its hosts, and what happened last.

import { groupAddress } from "./address.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { state } from "./state.js";
import { eventList } from "./view-events.js";
import { statesOf } from "./view-group.js";
import { callout, code, empty, heading, mark, meter, panel, prose, row, table, toneOf } from "./view-parts.js";

/** @import { Group, Host, Status } from "./types.js" */

const SHOWN_EVENTS = 12;

/** @param {Status} status */
export function overviewPage(status) {
  const { groups, hosts, leader, policies, warnings } = status;
  const unmanaged = Object.entries(status.unmanaged ?? {});
  const unmentioned = policies.filter(({ error }) => error && !warnings.some((warning) => warning.includes(error)));
  return [
    heading("Overview", `Cluster ${status.cluster} · led by ${leader.url} · epoch ${leader.epoch}`),
    ...unmanaged.map(([name, why]) => callout("bad", `Group ${name} is not managed: `, ...prose(why))),
    ...warnings.filter((warning) => !unmanaged.some(([, why]) => warning.endsWith(why))).map((warning) => callout("held", ...prose(warning))),
    ...unmentioned.map(({ name, error }) => error && callout("bad", h("a", { href: "#/policies" }, `Policy ${name}`), ": ", ...prose(error))),
    panel(
      "Groups",
      null,
      groups.length || unmanaged.length
        ? table(["Group", "Phase", "Ready", "Revision", "Backend", "Waiting on"], groups.map(groupRow))
        : empty("There are no groups. Create one with ", code("reeve apply FILE"), "."),
    ),
    panel("Hosts", null, table(["Host", "Role", "Version", "Machine", "Notes"], hosts.map((host) => hostRow(host, status)))),
    panel("Latest events", h("a", { href: "#/events" }, "All events"), eventList(state.events, SHOWN_EVENTS, true)),
  ];
}

/** @param {Group} group */
function groupRow(group) {
  const { name, ready, target, total, updated } = group;
  return row(name, [
    h("a.strong", { href: groupAddress(name) }, name),
    h("div.notes", {}, statesOf(group).map((word) => mark(word))),
    [meter(ready, target, toneOf(group.phase)), `${count(ready)}/${count(target)}`],
    [code(group.revision), updated < total && h("span.soft", {}, ` on ${count(updated)} of ${count(total)}`)],
    group.backend,
    h("span.soft", {}, prose(group.waiting_on[0] ?? "")),
  ]);
}

/**
 * A host that has died is listed until its entry runs out.
 * @param {boolean} leads
 * @param {Host} host
 */
function roleOf(leads, host) {
  if (leads) return state.link.kind === "leaderless" ? "not answering" : "leader";
  return state.silentHosts.includes(host.id) ? "not answering" : "follower";
}

/**
 * @param {Host} host
 * @param {Status} status
 */
function hostRow(host, { hosts, leader }) {
  const inForce = hosts.find(({ id }) => id === leader.host) ?? host;
  const differing = Object.keys({ ...inForce.policies, ...host.policies }).filter(
    (name) => inForce.policies[name] !== host.policies[name] || (inForce.version === host.version && inForce.sidecars?.[name] !== host.sidecars?.[name]),
  );
  return row(host.id, [
    code(host.url),
    mark(roleOf(host.id === leader.host, host)),
    host.version,
    host.machine ? code(host.machine) : h("span.soft", {}, "–"),
    [
      host.problem && h("p.bad.tinted", {}, host.problem),
      differing.length > 0 && h("p.held.tinted", {}, `Policies differ from the leader's: ${differing.join(", ")}`),
    ],
  ]);
}
