// From the generated types to the SDK's.

/** @import * as wit from "reeve:policy/types@1.0.0" */
/** @import * as update from "reeve:policy/update@1.0.0" */
/** @import * as sdk from "../reeve.js" */

/**
 * An object without a prototype, in which a key such as `constructor` is only ever the user's.
 * @template Value
 * @param {[string, Value][]} entries
 * @returns {Readonly<Record<string, Value>>}
 */
export const table = (entries) => Object.freeze(Object.setPrototypeOf(Object.fromEntries(entries), null));

/** @type {(items: wit.Pair[]) => sdk.Labels} */
export const pairs = (items) => table(items.map(({ key, value }) => [key, value]));

/** @type {(text: string | undefined) => unknown} */
const json = (text) => (text === undefined ? undefined : JSON.parse(text));

/** @type {(record: wit.Context) => sdk.Context} */
const context = (record) => ({
  now: Number(record.now),
  group: { ...record.group, attributes: pairs(record.group.attributes) },
  signals: table(record.signals.map(({ name, value, age, error }) => [name, { value, age: Number(age), error }])),
  state: json(record.state) ?? undefined,
  contextAttributes: pairs(record.attributes),
});

/** @type {(record: { labels: wit.Pair[], attributes: wit.Pair[] }) => sdk.Extensible & { labels: sdk.Labels }} */
const labelled = (record) => ({ labels: pairs(record.labels), attributes: pairs(record.attributes) });

/** @type {(record: wit.Resources) => sdk.Resources} */
const resources = (record) => ({
  nanoCpus: Number(record.nanoCpus),
  memory: Number(record.memory),
  generic: table(record.generic.map(({ kind, count }) => [kind, Number(count)])),
});

/** @type {(record: wit.Task) => sdk.Task} */
const task = (record) => ({
  ...record,
  ...labelled(record),
  createdAt: Number(record.createdAt),
  reservations: resources(record.reservations),
});

/** @type {(record: wit.Node) => sdk.Node} */
function node(record) {
  const tasks = record.tasks.map(task);
  return {
    ...record,
    ...labelled(record),
    capacity: resources(record.capacity),
    engineLabels: pairs(record.engineLabels),
    tasks,
    work: tasks.filter((each) => !each.global),
    idleSince: record.idleSince === undefined ? undefined : Number(record.idleSince),
  };
}

/** @type {(record: wit.Fleet, now: number) => sdk.Machine[]} */
function machines(record, now) {
  /** @type {Map<string, sdk.Labels>} */
  const shared = new Map();
  /** @type {(span: wit.Span) => sdk.Labels} */
  const spanned = ({ start, end }) => {
    const key = `${start}-${end}`;
    const found =
      shared.get(key) ?? pairs(Array.from(record.pairIndexes.subarray(start, end), (index) => record.pairs[index]));
    shared.set(key, found);
    return found;
  };
  const { words } = record;
  return record.machines.map(({ traits, ...machine }) => ({
    id: record.ids.slice(machine.id.start, machine.id.end),
    launchedAt: Number(machine.launchedAt),
    age: Math.max(now - Number(machine.launchedAt), 0),
    state: words[machine.state],
    ready: words[machine.state] === "ready" || words[machine.state] === "parked",
    revision: words[machine.revision],
    member: words[machine.member] || undefined,
    machineType: words[machine.machineType] || undefined,
    reason: words[machine.reason] || undefined,
    outdated: Boolean(traits.outdated),
    protected: Boolean(traits.protected),
    leader: Boolean(traits.leader),
    disrupted: Boolean(traits.disrupted),
    unhealthy: Boolean(traits.unhealthy),
    node: machine.node === undefined ? undefined : node(record.nodes[machine.node]),
    labels: spanned(machine.labels),
    attributes: spanned(machine.attributes),
  }));
}

/** @type {(given: wit.Context, record: wit.Fleet) => sdk.Fleet} */
export function fleet(given, record) {
  const all = machines(record, Number(given.now));
  const { swarm } = record;
  return {
    ...context(given),
    machines: all,
    machineTypes: record.machineTypes.map(({ available, capacity, attributes, ...type }) => ({
      ...type,
      capacity: capacity && resources(capacity),
      backingOff: !available,
      attributes: pairs(attributes),
    })),
    hosts: record.hosts.map((host) => ({
      ...host,
      machine: host.machine === undefined ? undefined : all[host.machine],
      attributes: pairs(host.attributes),
    })),
    swarm: swarm && { ...swarm, ...labelled(swarm), pending: swarm.pending.map(task) },
    attributes: pairs(record.attributes),
  };
}

/** @type {(given: wit.Context, record: update.Disruption) => sdk.Disruption} */
export const disruption = (given, { machine, ...record }) => ({
  ...context(given),
  ...record,
  startedAt: Number(record.startedAt),
  machine: {
    ...machine,
    ...labelled(machine),
    launchedAt: Number(machine.launchedAt),
    node: machine.node && node(machine.node),
  },
  changes: record.changes.map(({ field, before, after }) => ({ field, before: json(before), after: json(after) })),
  attributes: pairs(record.attributes),
});

/** @type {(record: update.EffectResult) => sdk.EffectResult} */
export function result({ kind, outcome }) {
  if (outcome.tag === "err") return { kind: "error", effect: kind, message: outcome.val };
  const output = JSON.parse(outcome.val);
  switch (kind) {
    case "exec":
      return { kind, exitCode: output.exit_code, stdout: output.stdout, stderr: output.stderr };
    case "http":
      return { kind, status: output.status, headers: table(Object.entries(output.headers)), body: output.body };
    case "label":
    case "cordon":
    case "drain":
      return { kind };
    default:
      return { kind: "other", effect: kind, output };
  }
}
