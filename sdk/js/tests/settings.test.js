import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { URL } from "node:url";

import { SettingsError, definePolicy, parseDuration, setting } from "../reeve.js";

const { read } = setting.table({
  url: setting.text(),
  count: setting.integer(1),
  every: setting.optional(setting.duration()),
  mode: setting.choice(["fast", "safe"], "safe"),
  limits: setting.list(setting.table({ share: setting.number(1) }), []),
});

test("values take the schema's types and fallbacks", () => {
  const expected = { url: "u", count: 1, every: 5_400_000, mode: "safe", limits: [{ share: 1 }] };
  assert.deepEqual(read({ url: "u", every: "1h 30m", limits: [{}] }, ""), expected);
});

test("a refusal names the key and the fix", () => {
  /** @type {[object, string][]} */
  const refusals = [
    [{ url: undefined }, "url: this key is required"],
    [{ cuont: 2 }, "cuont: unknown key; use one of url, count, every, mode, limits"],
    [{ count: 1.5 }, "count: expected a whole number, found 1.5"],
    [{ every: 30 }, 'every: the duration 30 has no unit: write "30s" or "30m"'],
    [{ mode: "x" }, 'mode: expected "fast" or "safe", found "x"'],
    [{ limits: [{}, { share: "x" }] }, 'limits[1].share: expected a number, found "x"'],
  ];
  for (const [given, message] of refusals) assert.throws(() => read({ url: "u", ...given }, ""), { message });
});

test("durations are read as the shared examples say", () => {
  /** @type {{ accepted: Record<string, number>, refused: Record<string, string[]> }} */
  const examples = JSON.parse(readFileSync(new URL("../../durations.json", import.meta.url), "utf8"));
  for (const [text, milliseconds] of Object.entries(examples.accepted)) {
    assert.equal(parseDuration(text), milliseconds, text);
  }
  for (const [message, texts] of Object.entries(examples.refused)) {
    /** @type {(error: unknown) => boolean} */
    const isExpected = (error) => error instanceof SettingsError && error.message.includes(message);
    for (const text of texts) assert.throws(() => parseDuration(text), isExpected, text);
  }
});

test("a mistyped function is refused, not ignored", () => {
  // @ts-expect-error The declarations catch it too.
  assert.throws(() => definePolicy({ autoScale() {} }), /has no `autoScale`/);
});
