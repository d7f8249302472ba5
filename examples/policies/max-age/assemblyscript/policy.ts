// Replaces machines that are older than `max_age`, one at a time.
//
//     npm ci && npm run build

import { JSON } from "json-as";

@json
class Machine {
  id: string = "";
  launched_at: i64 = 0;
  state: string = "";
  @alias("protected")
  isProtected: bool = false;
  disrupted: bool = false;
}

@json
class Proposal {
  overdue: string[] = [];
  rotate: string[] = [];
}

@json
class Question {
  call: string = "";
  now: i64 = 0;
  settings: Map<string, JSON.Raw> = new Map<string, JSON.Raw>();
  machines: Machine[] = [];
  proposal: Proposal = new Proposal();
}

@json
class Answer {
  answer: string = "keep";
  overdue: string[] = [];
  rotate: string[] = [];
  message: string = "";
  wake_after: i64 = 0;
}

@json
class Refusal {
  constructor(
    public key: string,
    public error: string,
  ) {}
}

const DAY: i64 = 86_400_000;

/** Milliseconds, or -1. `value` is JSON text. */
function duration(value: string): i64 {
  const sizes: i64[] = [1000, 60_000, 3_600_000, DAY];
  const unit = "smhd".indexOf(value.charAt(value.length - 2));
  const digits = value.slice(1, -2);
  const count = U32.parseInt(digits, 10);
  return value.startsWith('"') && unit >= 0 && count.toString() == digits ? i64(count) * sizes[unit] : -1;
}

function expire(question: Question, maxAge: i64): Answer {
  const answer = new Answer();
  answer.overdue = question.proposal.overdue;
  answer.rotate = question.proposal.rotate;
  let oldest: Machine | null = null;
  let overdue = 0;
  let steady = true;
  for (let index = 0; index < question.machines.length; index++) {
    const machine = question.machines[index];
    steady = steady && (machine.state == "ready" || machine.state == "parked") && !machine.disrupted;
    const left = maxAge - (question.now - machine.launched_at);
    if (left > 0) {
      if (answer.wake_after == 0 || left < answer.wake_after) answer.wake_after = left;
      continue;
    }
    overdue++;
    answer.overdue.push(machine.id);
    if (!machine.isProtected && (oldest == null || machine.launched_at < oldest.launched_at)) oldest = machine;
  }
  if (overdue > 0) {
    answer.answer = "amend";
    answer.message = `${overdue} overdue`;
    if (steady && oldest != null) answer.rotate.push(oldest.id);
  }
  return answer;
}

function reply(question: Question): string {
  if (question.call == "describe") return '{"kinds": ["lifetime"]}';
  let maxAge = 30 * DAY;
  const keys = question.settings.keys();
  for (let index = 0; index < keys.length; index++) {
    const key = keys[index];
    if (key != "max_age") return JSON.stringify(new Refusal(key, "the only setting is max_age"));
    maxAge = duration(question.settings.get(key).toString());
    if (maxAge < 0) return JSON.stringify(new Refusal(key, "write a whole number and one of s, m, h and d"));
  }
  return question.call == "validate" ? "{}" : JSON.stringify(expire(question, maxAge));
}

function readInput(): string {
  let bytes = new Uint8Array(0);
  const chunk = new ArrayBuffer(1 << 20);
  for (let count = process.stdin.read(chunk); count > 0; count = process.stdin.read(chunk)) {
    const longer = new Uint8Array(bytes.length + count);
    longer.set(bytes);
    longer.set(Uint8Array.wrap(chunk, 0, count), bytes.length);
    bytes = longer;
  }
  return String.UTF8.decode(bytes.buffer).trim();
}

process.stdout.write(reply(JSON.parse<Question>(readInput())));
