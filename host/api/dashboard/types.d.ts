// The parts of the API's answers that the dashboard reads.

export type Access = { name: string; role: "read" | "operate" | "admin" };
export type Log = { text: string; cursor: string; ended: boolean };
export type Phase = "steady" | "scaling" | "updating" | "paused" | "blocked";
export type Verb = "pause" | "resume" | "promote" | "retry" | "undo";

export interface Status {
  cluster: string;
  leader: { host: string; url: string; epoch: number };
  hosts: Host[];
  groups: Group[];
  policies: Policy[];
  unmanaged?: Record<string, string>;
  warnings: string[];
}

export interface Host {
  id: string;
  url: string;
  machine: string | null;
  version: string;
  policies: Record<string, string>;
  sidecars?: Record<string, string>;
  problem: string | null;
}

export interface Group {
  name: string;
  backend: string;
  mode: string;
  target: number;
  min: number;
  max: number | null;
  revision: string;
  phase: Phase;
  destroying: boolean;
  total: number;
  ready: number;
  updated: number;
  waiting_on: string[];
  conditions?: { kind: string; message: string }[];
  warnings: string[];
  halted: Failure | null;
  undone: Failure | null;
  undo_target?: string | null;
  promotable?: boolean;
  after?: string[];
  demand?: { name: string; value: number } | null;
  signals: Signal[];
  disruptions: Disruption[];
  lifecycle?: Lifecycle[];
}

export interface Signal {
  name: string;
  value: number | null;
  error: string | null;
  min?: number | null;
  max?: number | null;
}

export interface Failure {
  cause: string;
  machine: string | null;
  log: string | null;
}

export interface Disruption {
  machine: string;
  reason: string;
  started_at: string;
  in_place: boolean;
  successor: string | null;
  handlers: Handler[];
}

export interface Lifecycle {
  machine: string;
  event: string;
  started_at: string;
  handlers: Handler[];
}

export interface Handler {
  policy: string;
  serial: boolean;
  state: string;
  message: string;
}

export interface Machine {
  id: string;
  member: string | null;
  revision: string;
  state: string;
  launched_at: string;
  age_seconds: number;
  ip: string | null;
  port: number | null;
  machine_type: string | null;
  labels: Record<string, string>;
  serving?: boolean;
  protected: boolean;
  dirty: boolean;
  overdue: boolean;
  detail: string | null;
}

export interface MachinePage {
  matching: number;
  serving: number;
  machines: Machine[];
  states: Record<string, number>;
  revisions: Record<string, number>;
}

export interface Size {
  at: string;
  target: number;
  total: number;
  ready: number;
  demand: number | null;
}

export interface Rollout {
  number: number;
  revision: string;
  applied_at: string;
  changed: string[];
  outcome: string;
  cause: string | null;
}

export interface Policy {
  name: string;
  module: string;
  description: string;
  kinds: string[];
  priority: number;
  serial: boolean;
  scope: string;
  state: "active" | "shadow" | "compiling" | "rejected";
  error: string | null;
}

export interface Answer {
  policy: string;
  answer: string;
  message?: string;
  shadow?: boolean;
}

export interface FleetEvent {
  epoch: number;
  sequence: number;
  at: string;
  kind: string;
  group?: string;
  machine?: string;
  message: string;
  by?: string;
  answers?: Answer[];
}

export interface Explanation {
  summary: string[];
  decisions: { kind: string; at: string; machine: string | null; answers: Answer[]; verdict: string }[];
  events: FleetEvent[];
}
