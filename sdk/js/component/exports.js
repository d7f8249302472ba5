// Joins a policy to the bindings that componentize-js generates. `reeve policy build` uses it.

import { Answer, Assessment, Step } from "../reply.js";
import { SettingsError, setting } from "../settings.js";
import * as lift from "./lift.js";
import * as lower from "./lower.js";
import * as plain from "./plain.js";

/** @import * as wit from "reeve:policy/types@1.0.0" */
/** @import * as sdk from "../reeve.js" */

/**
 * @typedef {object} Exports The build exports only those of the policy's own kinds.
 * @property {typeof import("reeve:policy/policy@1.0.0")} policy
 * @property {typeof import("reeve:policy/update@1.0.0")} update
 * @property {typeof import("reeve:policy/self-update@1.0.0")} selfUpdate
 * @property {typeof import("reeve:policy/lifetime@1.0.0")} lifetime
 * @property {typeof import("reeve:policy/autoscale@1.0.0")} autoscale
 * @property {{ call(question: string): string }} plain
 */

/**
 * @template Proposal, Lowered
 * @param {"selfUpdate" | "lifetime" | "autoscale"} name
 * @param {sdk.Answer<Proposal>} reply
 * @param {(proposal: Proposal) => Lowered} lowered
 * @returns {{ verdict: sdk.Answer<Lowered>["verdict"], notes: wit.Notes }}
 */
function answer(name, reply, lowered) {
  const notes = lower.notes(name, "Answer", reply);
  const { verdict } = reply;
  return { verdict: verdict.tag === "amend" ? { tag: "amend", val: lowered(verdict.val) } : verdict, notes };
}

/** @param {unknown} thrown */
function describe(thrown) {
  if (typeof thrown !== "object" || thrown === null || thrown instanceof Error) return String(thrown);
  return "message" in thrown ? String(thrown.message) : JSON.stringify(thrown);
}

/**
 * Whatever `validate` throws refuses the settings. The bindings return a thrown string as the
 * error, and abort on anything else.
 * @param {unknown} thrown
 */
function refusal(thrown) {
  const isDeliberate = thrown instanceof SettingsError || (thrown instanceof Error && thrown.name === "Error");
  return isDeliberate ? thrown.message : describe(thrown);
}

/**
 * The engine writes an uncaught error's whole stack to standard error, of which the host makes a
 * one-line message. So the stack goes to the other stream, and a shallower error is thrown.
 * @template {Record<string, (...parameters: never[]) => unknown>} Functions
 * @param {Functions} functions
 * @returns {Functions}
 */
function guarded(functions) {
  const entries = Object.entries(functions).map(([name, call]) => {
    /** @param {never[]} parameters */
    const guard = (...parameters) => {
      try {
        return call(...parameters);
      } catch (error) {
        if (name === "validate") throw refusal(error);
        if (!(error instanceof Error)) throw new Error(describe(error), { cause: error });
        const frames = (error.stack ?? "").split("\n").filter((frame) => !/sdk\/js\/|initializer\.js/.test(frame));
        console.log(`Stack, innermost first:\n${frames.map((frame) => `  ${frame}`).join("\n").trimEnd()}`);
        throw new Error(String(error), { cause: error });
      }
    };
    return [name, guard];
  });
  return Object.fromEntries(entries);
}

/** @type {(given: sdk.Policy) => Exports} */
export function exportsOf(given) {
  const policy = {
    assess: Assessment.takePart,
    handle: Step.done,
    selfUpdate: Answer.keep,
    lifetime: Answer.keep,
    autoscale: Answer.keep,
    ...given,
  };
  /** @param {string} text */
  const settings = (text) => setting.table(policy.settings ?? {}).read(JSON.parse(text), "");

  return {
    policy: guarded({
      describe: () => ({
        version: policy.version ?? "0.1.0",
        description: policy.description ?? "",
        priority: lower.integer("priority", policy.priority ?? 0, -(2 ** 31), 2 ** 31 - 1),
        serial: policy.serial ?? false,
        timeout: lower.duration("timeout", policy.timeout),
        onFailure: policy.onFailure ?? "block",
        scope: policy.scope ?? "all",
        grants: lower.texts("grants", policy.grants ?? []),
        signals: lower.texts("signals", policy.signals ?? []),
        attributes: lower.pairs(policy.attributes),
      }),
      validate(text) {
        const read = settings(text);
        policy.validate?.(read);
      },
    }),

    plain: guarded({ call: (question) => JSON.stringify(plain.answer(given, question)) }),

    update: guarded({
      assess(context, record, checkpoint) {
        const reply = policy.assess(lift.disruption(context, record), settings(context.settings), checkpoint);
        const notes = lower.notes("assess", "Assessment", reply);
        if (reply.verdict.tag === "claim") lower.texts("a claim", reply.verdict.val);
        return { stance: reply.verdict, notes };
      },
      handle(context, record, results) {
        const disruption = lift.disruption(context, record);
        const reply = policy.handle(disruption, settings(context.settings), results.map(lift.result));
        const notes = lower.notes("handle", "Step", reply);
        if (reply.verdict.tag !== "pending") return { progress: reply.verdict, notes };
        const effects = reply.verdict.val.map(({ kind, request, timeout }) => ({
          kind,
          request: JSON.stringify(request),
          timeout: lower.duration("timeout", timeout),
        }));
        return { progress: { tag: "pending", val: effects }, notes };
      },
    }),

    selfUpdate: guarded({
      order(context, record, { queue, attributes, ...rest }) {
        const fleet = lift.fleet(context, record);
        // A copy, because the policy may sort the fleet's own list.
        const machines = [...fleet.machines];
        const proposal = { ...rest, queue: Array.from(queue, (at) => machines[at]), attributes: lift.pairs(attributes) };
        return answer("selfUpdate", policy.selfUpdate(fleet, settings(context.settings), proposal), (amended) => ({
          ...amended,
          queue: lower.positions("queue", amended.queue, machines),
          attributes: lower.pairs(amended.attributes),
        }));
      },
    }),

    lifetime: guarded({
      expire(context, record, { overdue, rotate, attributes }) {
        const fleet = lift.fleet(context, record);
        const machines = [...fleet.machines];
        const proposal = { overdue: Array.from(overdue, (at) => machines[at]), rotate, attributes: lift.pairs(attributes) };
        return answer("lifetime", policy.lifetime(fleet, settings(context.settings), proposal), (amended) => ({
          overdue: lower.positions("overdue", amended.overdue, machines),
          rotate: lower.texts("rotate", amended.rotate),
          attributes: lower.pairs(amended.attributes),
        }));
      },
    }),

    autoscale: guarded({
      scale(context, record, { parking, attributes, ...rest }) {
        const proposal = {
          ...rest,
          present: context.group.target,
          parking: parking?.tag === "label" ? parking.val : parking?.tag,
          attributes: lift.pairs(attributes),
        };
        const reply = policy.autoscale(lift.fleet(context, record), settings(context.settings), proposal);
        return answer("autoscale", reply, lower.scaling);
      },
    }),
  };
}
