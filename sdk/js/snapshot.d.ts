// What a policy is shown. `wit/types.wit` and `wit/update.wit` document each field.

/** Milliseconds since 1970, as from `Date.now()`. */
export type Timestamp = number;
/** Milliseconds. */
export type Duration = number;
export type Labels = Readonly<Record<string, string>>;
/** A set of words that newer hosts may add to. */
export type Open<Known extends string> = Known | (string & {});

export type Reason = Open<"update" | "expired" | "scale-in" | "unhealthy" | "manual">;
export type State = Open<"starting" | "ready" | "unready" | "parked" | "updating" | "terminating">;
export type Checkpoint = Open<"start" | "drain" | "in-place" | "terminate">;

/** Facts that are newer than this SDK. */
export interface Extensible {
  attributes: Labels;
}

/** A group, without its machines. `machines` and `ready` are counts. */
export interface Group extends Extensible {
  name: string;
  backend: string;
  revision: string;
  target: number;
  min: number;
  max?: number;
  machines: number;
  ready: number;
}

/** A number that the host fetches for policies. `age` is the time since it was read. */
export interface Signal {
  value?: number;
  age: Duration;
  error?: string;
}

/** What every call is told. */
export interface Context {
  now: Timestamp;
  group: Group;
  signals: Readonly<Record<string, Signal | undefined>>;
  /** What the policy last asked to have remembered. Another version of it may have done so. */
  state: unknown;
  contextAttributes: Labels;
}

/** What a machine offers, or what a task reserves. `memory` is in bytes. */
export interface Resources {
  nanoCpus: number;
  memory: number;
  generic: Readonly<Record<string, number>>;
}

/** An empty field means any, or unknown. */
export interface Platform {
  os: string;
  architecture: string;
}

/** A Swarm task that is waiting for a node, or is on one. */
export interface Task extends Extensible {
  id: string;
  service: string;
  global: boolean;
  createdAt: Timestamp;
  reservations: Resources;
  constraints: string[];
  platforms: Platform[];
  maxPerNode?: number;
  hostPorts: string[];
  labels: Labels;
  message: string;
}

/** A machine as a member of a Swarm. */
export interface Node extends Extensible {
  id: string;
  hostname: string;
  role: Open<"worker" | "manager">;
  availability: Open<"active" | "pause" | "drain">;
  platform: Platform;
  capacity: Resources;
  labels: Labels;
  engineLabels: Labels;
  tasks: Task[];
  /** Its tasks, but for those of global services. */
  work: Task[];
  /** The sure sign that it has no work. */
  idleSince?: Timestamp;
}

/** What a group sees of its Swarm. Unless it is `fresh`, nothing is known of nodes and tasks. */
export interface Swarm extends Extensible {
  fresh: boolean;
  role: Open<"worker" | "manager">;
  labels: Labels;
  pending: Task[];
}

/** One machine of a fleet. */
export interface Machine extends Extensible {
  id: string;
  launchedAt: Timestamp;
  age: Duration;
  state: State;
  /** A parked machine is ready too. */
  ready: boolean;
  revision: string;
  member?: string;
  machineType?: string;
  /** Why it is due or being disrupted, if it is. */
  reason?: Reason;
  outdated: boolean;
  protected: boolean;
  leader: boolean;
  disrupted: boolean;
  unhealthy: boolean;
  node?: Node;
  labels: Labels;
}

/** A kind of machine that the group can launch. */
export interface MachineType extends Extensible {
  name: string;
  capacity?: Resources;
  platform: Platform;
  backingOff: boolean;
}

/** A running Reeve daemon. */
export interface Host extends Extensible {
  id: string;
  /** The machine it runs on, if that is in this group. */
  machine?: Machine;
  leader: boolean;
  eligible: boolean;
}

/** A group's machines, in the order in which it acquired them. */
export interface Fleet extends Context, Extensible {
  machines: Machine[];
  machineTypes: MachineType[];
  hosts: Host[];
  swarm?: Swarm;
}

/** The machine that is being disrupted. */
export interface Subject extends Extensible {
  id: string;
  backendId?: string;
  member?: string;
  revision: string;
  machineType?: string;
  ip?: string;
  port?: number;
  launchedAt: Timestamp;
  ready: boolean;
  labels: Labels;
  node?: Node;
}

/** A field of `[machine]`, such as `env.RELEASE`, that differs between a machine and its group. */
export interface Change {
  field: string;
  before: unknown;
  after: unknown;
}

/** One machine's passage through the handlers. */
export interface Disruption extends Context, Extensible {
  id: string;
  reason: Reason;
  startedAt: Timestamp;
  machine: Subject;
  changes: Change[];
  inPlace: boolean;
  successor?: string;
}

/** One machine's arrival or departure. */
export interface LifecycleEvent extends Context {
  /** Unique, and the same in every call on every leader. */
  readonly id: string;
  /** Why a machine departs: the reason of its disruption, `lost`, `destroyed` or `launch-failed`. */
  readonly reason?: string;
  readonly startedAt: Timestamp;
  readonly machine: Subject;
}

/** A rollout whose canaries are all verified. */
export interface Canaries extends Context {
  /** The revision that an abort goes back to. */
  readonly previousRevision: string;
  readonly startedAt: Timestamp;
  /** The ids of the machines that have the new revision. */
  readonly machines: string[];
  /** How each signal is measured. `window` is how far back its query looks. */
  readonly sampling: Readonly<Record<string, { interval: Duration; window: Duration }>>;
}
