// Numbers and times as people read them.

const NUMBER = new Intl.NumberFormat("en");
const MEASURE = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
/** Colours and cursor movements, commands such as a title's, and any other control character but a line break or a tab. */
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\0-\x08\x0b-\x1f\x7f]/g;
const TIME = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

/** @param {number} number */
export function count(number) {
  return NUMBER.format(number);
}

/**
 * A signal's value, which may be tiny.
 * @param {number} number
 */
export function measure(number) {
  return Math.abs(number) < 1000 ? MEASURE.format(number) : count(Math.round(number));
}

/**
 * What a program wrote for a terminal, as text. A progress line that was drawn over gets a line for each state.
 * @param {string} text
 */
export function plain(text) {
  return text.replaceAll(/\r+\n?/g, "\n").replaceAll(TERMINAL_CODES, "");
}

/**
 * The two largest units, such as `3h 12m`.
 * @param {number} seconds
 */
export function age(seconds) {
  const [d, h, m, s] = [seconds / 86_400, (seconds / 3_600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  if (d) return `${d}d ${h}h`;
  if (h) return `${h}h ${m}m`;
  return m ? `${m}m ${s}s` : `${s}s`;
}

/**
 * Local time, with the day unless it is today.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  const today = date.toDateString() === new Date().toDateString();
  return today ? TIME.format(date) : `${DAY.format(date)} ${TIME.format(date)}`;
}
