// Reads durations, by the grammar that the host and every SDK share.

/** @typedef {[digits: string, size: bigint]} Part A number, and the length of its unit. */

// Parts are added in nanoseconds, and only their sum is rounded down to milliseconds.
const MILLISECOND = 1_000_000n;
const SECOND = 1000n * MILLISECOND;
const MINUTE = 60n * SECOND;
const HOUR = 60n * MINUTE;
const DAY = 24n * HOUR;
const MAX_MILLISECONDS = (100n * 365n * DAY) / MILLISECOND;
// Months and years have no fixed length, so only zero of them is accepted.
const VARIABLE = 0n;

const UNIT_NAMES = {
  "ns nsec nsecs nano nanos nanosecond nanoseconds": 1n,
  "us usec usecs µs µsec µsecs micro micros microsecond microseconds": 1000n,
  "ms msec msecs milli millis millisecond milliseconds": MILLISECOND,
  "s sec secs second seconds": SECOND,
  "m min mins minute minutes": MINUTE,
  "h hr hrs hour hours": HOUR,
  "d day days": DAY,
  "w wk wks week weeks": 7n * DAY,
  "mo mos month months y yr yrs year years": VARIABLE,
};
/** @type {Record<string, bigint>} */
const UNITS = Object.fromEntries(
  Object.entries(UNIT_NAMES).flatMap(([names, size]) => names.split(" ").map((name) => [name, size])),
);
/** @type {Record<string, bigint>} */
const ISO_DATE_UNITS = { y: VARIABLE, m: VARIABLE, w: 7n * DAY, d: DAY };

const SPACE = /[\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]/g;
// A comma is a decimal mark, unless it could group thousands.
const NUMBER = String.raw`(?![1-9]\d{0,2},\d{3}(?!\d))(?:\d+(?:,\d+|\.\d*)?|\.\d+)`;
const BARE_NUMBER = new RegExp(`^${NUMBER}$`);
const PART = new RegExp(`(${NUMBER}) *([a-zµ]+)(?:,? *(?=[0-9.])|$)`, "gy");
const CLOCK = new RegExp(`^([0-9]+):([0-9]+):(${NUMBER})$`);
const ISO = new RegExp(`^[Pp](?=.)((?:${NUMBER}[YMWDymwd])*)(?:[Tt]((?:${NUMBER}[HMShms])+))?$`);
const ISO_PART = new RegExp(`(${NUMBER})([a-z])`, "g");

/**
 * @param {string} written
 * @returns {{ milliseconds: number } | { refusal: string }}
 */
export function readDuration(written) {
  const text = written.replace(SPACE, " ").trim();
  const unsigned = text.replace(/^\+/, "");
  if (BARE_NUMBER.test(unsigned)) {
    if (isZero(unsigned)) return { milliseconds: 0 };
    return { refusal: `the duration ${text} has no unit: write "${text}s" or "${text}m"` };
  }
  const found = isoParts(unsigned) ?? parts(unsigned) ?? [];
  const milliseconds = found.reduce((sum, part) => sum + nanoseconds(part), 0n) / MILLISECOND;
  const varies = found.some(([digits, size]) => size === VARIABLE && !isZero(digits));
  if (found.length === 0 || varies || milliseconds > MAX_MILLISECONDS) {
    return { refusal: `"${text}" is not a duration such as "500ms", "90s", "1h30m" or "7d"` };
  }
  return { milliseconds: Number(milliseconds) };
}

/** @type {(digits: string) => boolean} */
const isZero = (digits) => !/[1-9]/.test(digits);

/** @type {(part: Part) => bigint} */
function nanoseconds([digits, size]) {
  const [whole, fraction = ""] = digits.split(/[.,]/);
  return (BigInt(whole + fraction) * size) / 10n ** BigInt(fraction.length);
}

/** @type {(text: string) => Part[] | undefined} */
function parts(text) {
  const matches = [...text.matchAll(PART)];
  if (!matches.every(([, , unit]) => Object.hasOwn(UNITS, unit))) return undefined;
  /** @type {Part[]} */
  const found = matches.map(([, digits, unit]) => [digits, UNITS[unit]]);
  const rest = text.replace(PART, "");
  const clock = CLOCK.exec(rest);
  if (clock) return [...found, [clock[1], HOUR], [clock[2], MINUTE], [clock[3], SECOND]];
  return rest === "" ? found : undefined;
}

/** @type {(text: string) => Part[] | undefined} */
function isoParts(text) {
  /** @type {(half: string, units: Record<string, bigint>) => Part[]} */
  const read = (half, units) =>
    [...half.toLowerCase().matchAll(ISO_PART)].map(([, digits, unit]) => [digits, units[unit]]);
  const iso = ISO.exec(text);
  return iso ? [...read(iso[1], ISO_DATE_UNITS), ...read(iso[2] ?? "", UNITS)] : undefined;
}
