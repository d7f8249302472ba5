// Write Reeve policies in JavaScript: `policy.js` has `export default definePolicy({ ... })`.

import type { Canaries, Checkpoint, Disruption, Duration, Extensible, Fleet } from "./snapshot.d.ts";
import type { Labels, LifecycleEvent, Machine } from "./snapshot.d.ts";

export type * from "./snapshot.d.ts";

/** The order of disruptions. A machine that is left out of `queue` waits. */
export interface Ordering extends Extensible {
  queue: Machine[];
  ownMachine: "hand-over" | "wait" | "exempt";
  /** The id of the host that should lead next. */
  successor?: string;
}

/** All machines that are `overdue`, and the ids of those to `rotate` now. */
export interface Expiry extends Extensible {
  overdue: Machine[];
  rotate: string[];
}

/** A change of capacity. `launch` holds type names, `claimed` task ids, the rest machine ids. */
export interface Scaling extends Extensible {
  /** The group's target before any policy was asked. */
  readonly present: number;
  target: number;
  launch: string[];
  activate: string[];
  park: string[];
  terminate: string[];
  parking?: "drain" | { key: string; active: string; parked: string };
  claimed: string[];
  unplaceable: { task: string; reason: string }[];
}

/** Whether it lowers the target or terminates a machine. Parking is not shrinking. */
export function shrinks(proposal: Scaling): boolean;
/** Whether it raises the target or launches a machine. */
export function grows(proposal: Scaling): boolean;
/** The same, but every machine stays. Launches go ahead. */
export function withoutRemovals(proposal: Scaling): Scaling;

/** Something for the host to do. It runs at least once, and may arrive late. */
export interface Effect {
  kind: string;
  request: object;
  timeout?: Duration;
}

interface Timed {
  timeout?: Duration;
}

/** The host fills in `{{reeve.NAME}}` placeholders, secrets among them, as it runs an effect. */
export const Effect: {
  /** Runs a program on the leader, without a shell. It needs the operator's grant. */
  exec(command: string[], options?: Timed & { env?: Labels; stdin?: string }): Effect;
  /** Sends a request: `POST` if it has a body, else `GET`. It needs the operator's grant. */
  http(url: string, options?: Timed & { method?: string; headers?: Labels; body?: string; json?: unknown }): Effect;
  /** Changes the machine's labels, and its node's if it has one. */
  label(set: Labels, options?: Timed & { remove?: string[] }): Effect;
  /** Closes the machine's node to new tasks, and ends once assignments have settled. */
  cordon(options?: Timed): Effect;
  /** Moves all tasks off the machine's node, and ends once they have stopped. */
  drain(options?: Timed): Effect;
};

/** An exit code of 1 and a status of 500 are both output. An error means that there is none. */
export type EffectResult =
  | { kind: "exec"; exitCode: number; stdout: string; stderr: string }
  | { kind: "http"; status: number; headers: Labels; body: string }
  | { kind: "label" | "cordon" | "drain" }
  | { kind: "other"; effect: string; output: unknown }
  | { kind: "error"; effect: string; message: string };

/** A verdict, with its reason, the state to keep and when to call again. Methods give a copy. */
export interface Reply<Verdict> {
  readonly verdict: Verdict;
  readonly notes: Readonly<{ message: string; state?: string; wakeAfter?: Duration; attributes: Labels }>;
  /** Gives the reason, which `reeve status` and `reeve explain` show. */
  because(message: string): Reply<Verdict>;
  /** Asks to be called again after `wait`. Of several such requests, the soonest counts. */
  wakeAfter(wait: Duration | undefined): Reply<Verdict>;
  /** Has the host store `state`, as JSON, for later calls. `null` clears it. */
  remember(state: unknown): Reply<Verdict>;
  /** Makes requests that are newer than this SDK. */
  withAttributes(attributes: Labels): Reply<Verdict>;
}

/** The answer of a self-update, lifetime or autoscale policy. */
export type Answer<Proposal> = Reply<{ tag: "keep" } | { tag: "amend"; val: Proposal } | { tag: "pending" }>;
export const Answer: {
  /** Leaves the proposal as it was given, even if the function has changed its copy. */
  keep(): Answer<never>;
  /** Replaces the proposal. */
  amend<Proposal>(proposal: Proposal, why: string): Answer<Proposal>;
  /** Holds the decision for now. */
  pending(why: string): Answer<never>;
};

/** A handler's part in a disruption. Its state is not stored. */
export type Assessment = Reply<
  { tag: "abstain" } | { tag: "take-part" } | { tag: "claim"; val: string[] } | { tag: "defer" }
>;
export const Assessment: {
  /** Stays out of this disruption. */
  abstain(): Assessment;
  /** Asks for a turn in the chain. */
  takePart(): Assessment;
  /** Offers to apply these changed fields in place. */
  claim(fields: string[]): Assessment;
  /** Puts the disruption off. Repair of an unhealthy machine cannot be put off. */
  defer(why: string): Assessment;
};

/** How far a handler has got. */
export type Step = Reply<{ tag: "done" } | { tag: "pending"; val: Effect[] } | { tag: "failed" }>;
export const Step: {
  /** Has finished with this machine. */
  done(): Step;
  /** Runs effects in order. The next call gets their results; an error skips those after it. */
  run(...effects: Effect[]): Step;
  /** Waits. The next call comes after `wait`, and gets no results. */
  wait(wait: Duration, why: string): Step;
  /** Halts the rollout, and the machine stays. In an arrival, it fails the launch. */
  failed(why: string): Step;
};

/** What a rollout policy makes of the canaries. */
export type Ruling = Reply<{ tag: "hold" } | { tag: "promote" } | { tag: "abort" }>;
export const Ruling: {
  /** Keeps the rollout at its canaries. */
  hold(why: string): Ruling;
  /** Lets the rollout go on, if all other rollout policies agree. */
  promote(why: string): Ruling;
  /** Undoes the rollout. */
  abort(why: string): Ruling;
};

export interface Setting<Value> {
  /** `value` is undefined if the key is absent. Throws `SettingsError`. */
  read(value: unknown, key: string): Value;
}
export type Schema = Record<string, Setting<unknown>>;
export type Settings<S extends Schema> = { [Key in keyof S]: ReturnType<S[Key]["read"]> };

/** Refuses settings. The operator reads the message, so it should name the key and the fix. */
export class SettingsError extends Error {}

/** A setting without a fallback is required. */
export const setting: {
  text(fallback?: string): Setting<string>;
  number(fallback?: number): Setting<number>;
  integer(fallback?: number): Setting<number>;
  boolean(fallback?: boolean): Setting<boolean>;
  /** Written as `"500ms"`, `"90s"`, `"1h30m"` or `"7d"`. */
  duration(fallback?: string): Setting<Duration>;
  choice<const Word extends string>(words: Word[], fallback?: NoInfer<Word>): Setting<Word>;
  list<Item>(item: Setting<Item>, fallback?: unknown[]): Setting<Item[]>;
  /** A table with any keys. It is empty if absent. */
  map<Item>(item: Setting<Item>): Setting<Record<string, Item>>;
  /** A table with these keys alone. */
  table<S extends Schema>(schema: S): Setting<Settings<S>>;
  optional<Value>(inner: Setting<Value>): Setting<Value | undefined>;
};

/** Reads a duration such as `"90s"` or `"1h30m"`. Throws `SettingsError`. */
export function parseDuration(text: string): Duration;

/** A sidecar file can override all but the functions. `wit/policy.wit` documents each field. */
export interface Policy<S extends Schema = Schema> {
  version?: string;
  description?: string;
  priority?: number;
  serial?: boolean;
  timeout?: Duration;
  onFailure?: "block" | "ignore";
  scope?: "all" | "named";
  grants?: ("exec" | "http")[];
  signals?: string[];
  attributes?: Labels;

  /** The keys that it accepts. Any other is refused. */
  settings?: S;
  /** Checks what the schema cannot, and throws `SettingsError`. */
  validate?(settings: Settings<S>): void;

  /** Says what part an update handler has. Without this it takes part in every disruption. */
  assess?(disruption: Disruption, settings: Settings<S>, checkpoint: Checkpoint): Assessment;
  /** Takes an update handler's turn. It gets one result for each effect of its last answer. */
  handle?(disruption: Disruption, settings: Settings<S>, results: EffectResult[]): Step;
  /** Decides the order of disruptions, and what becomes of the leader's own machine. */
  selfUpdate?(fleet: Fleet, settings: Settings<S>, proposal: Ordering): Answer<Ordering>;
  /** Decides which machines have lived long enough. */
  lifetime?(fleet: Fleet, settings: Settings<S>, proposal: Expiry): Answer<Expiry>;
  /** Decides how many machines a group has, of which type, and which are parked. */
  autoscale?(fleet: Fleet, settings: Settings<S>, proposal: Scaling): Answer<Scaling>;
  /** Acts when a machine is ready, before it serves. */
  arrive?(event: LifecycleEvent, settings: Settings<S>, results: EffectResult[]): Step;
  /** Acts for each machine whose arrival began, before it is stopped or after it is lost. */
  depart?(event: LifecycleEvent, settings: Settings<S>, results: EffectResult[]): Step;
  /** Decides whether a rollout goes on past its canaries. */
  judge?(canaries: Canaries, settings: Settings<S>): Ruling;
}

/** Gives a policy its types, and refuses a key that would otherwise be silently ignored. */
export function definePolicy<S extends Schema>(policy: Policy<S>): Policy<S>;
