/** @import * as sdk from "./reeve.js" */

import { readDuration } from "./duration.js";

export class SettingsError extends Error {}

/** @type {typeof sdk.parseDuration} */
export function parseDuration(written) {
  const read = readDuration(written);
  if ("refusal" in read) throw new SettingsError(read.refusal);
  return read.milliseconds;
}

/**
 * @template Value
 * @param {string} expected
 * @param {(value: unknown) => boolean} fits
 * @param {Value | undefined} fallback
 * @returns {sdk.Setting<Value>}
 */
function checked(expected, fits, fallback) {
  return {
    read(value = fallback, key) {
      if (value === undefined) throw new SettingsError(`${key}: this key is required`);
      if (!fits(value)) throw new SettingsError(`${key}: expected ${expected}, found ${JSON.stringify(value)}`);
      return /** @type {Value} */ (value);
    },
  };
}

/** @type {sdk.Setting<Record<string, unknown>>} */
const anyTable = checked("a table", (value) => Object(value) === value && !Array.isArray(value), {});

/** @type {(parent: string, name: string) => string} */
const join = (parent, name) => (parent ? `${parent}.${name}` : name);

/** @type {typeof sdk.setting} */
export const setting = {
  text: (fallback) => checked("text", (value) => typeof value === "string", fallback),
  number: (fallback) => checked("a number", Number.isFinite, fallback),
  integer: (fallback) => checked("a whole number", Number.isSafeInteger, fallback),
  boolean: (fallback) => checked("true or false", (value) => typeof value === "boolean", fallback),

  duration: (fallback) => ({
    read(value, key) {
      const text = setting.text(fallback).read(typeof value === "number" ? String(value) : value, key);
      try {
        return parseDuration(text);
      } catch (error) {
        throw error instanceof SettingsError ? new SettingsError(`${key}: ${error.message}`) : error;
      }
    },
  }),

  choice: (words, fallback) =>
    checked(words.map((word) => `"${word}"`).join(" or "), (value) => words.some((word) => word === value), fallback),

  list: (item, fallback) => ({
    read(value, key) {
      const given = checked("a list", Array.isArray, fallback).read(value, key);
      return given.map((each, index) => item.read(each, `${key}[${index}]`));
    },
  }),

  map: (item) => ({
    read(value, key) {
      const given = Object.entries(anyTable.read(value, key));
      return Object.fromEntries(given.map(([name, each]) => [name, item.read(each, join(key, name))]));
    },
  }),

  table: (schema) => ({
    read(value, key) {
      const given = new Map(Object.entries(anyTable.read(value, key)));
      const known = Object.keys(schema);
      const unknown = [...given.keys()].find((name) => !known.includes(name));
      if (unknown !== undefined) {
        const advice = known.length > 0 ? `use one of ${known.join(", ")}` : "remove it";
        throw new SettingsError(`${join(key, unknown)}: unknown key; ${advice}`);
      }
      const entries = known.map((name) => [name, schema[name].read(given.get(name), join(key, name))]);
      return Object.fromEntries(entries);
    },
  }),

  optional: (inner) => ({ read: (value, key) => (value === undefined ? undefined : inner.read(value, key)) }),
};
