// A group's size over time, and the demand that it is sized by.

import { h } from "./dom.js";
import { clock, count, measure } from "./format.js";
import { shownGroup, state, update } from "./state.js";
import { button, notLoaded, panel } from "./view-parts.js";

/** @import { Size } from "./types.js" */

/** @type {[string, number][]} */
const SPANS = [["5m", 300_000], ["1h", 3_600_000], ["24h", 86_400_000]];
const SERIES = /** @type {const} */ (["total", "ready", "target"]);
/** The drawing is this many units wide and high, and is stretched to its place. */
const UNITS = 1000;

export function chartPanel() {
  const spans = SPANS.map(([label, span]) => button(label, () => update({ span }), { "aria-pressed": state.span === span }));
  const sizes = state.details?.sizes;
  return panel("Size", h("div.chips", { role: "group", "aria-label": "Time span" }, spans), sizes?.length ? chart(sizes) : notLoaded());
}

/**
 * The distance between grid lines: 1, 2 or 5 times a power of ten, for five of them at most.
 * @param {number} highest
 */
function gridStep(highest) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(highest / 5)));
  return power * ([1, 2, 5].find((factor) => highest <= 5 * factor * power) ?? 10);
}

/** @param {Size[]} sizes Oldest first. Each holds until the next, and the last is the present. */
function chart(sizes) {
  const all = sizes.map((size) => ({ ...size, time: Date.parse(size.at) }));
  const end = all[all.length - 1].time;
  const start = Math.min(end - 1, Math.max(all[0].time, end - state.span));
  const indexAt = (/** @type {number} */ time) => Math.max(0, all.findLastIndex((size) => size.time <= time));
  const shown = all.slice(indexAt(start));

  const highest = Math.max(1, ...shown.map((size) => Math.max(size.total, size.target)));
  const step = gridStep(highest * 1.05);
  const levels = Array.from({ length: Math.ceil((highest * 1.05) / step) + 1 }, (_, index) => index * step).reverse();
  const x = (/** @type {number} */ time) => ((UNITS * Math.max(0, time - start)) / (end - start)).toFixed(1);
  const y = (/** @type {number} */ value) => (UNITS * (1 - value / levels[0])).toFixed(1);
  const steps = (/** @type {(typeof SERIES)[number]} */ name) =>
    `M0 ${y(shown[0][name])}${shown.map((size) => `H${x(size.time)}V${y(size[name])}`).join("")}`;

  // Demand has a unit of its own, so its peak is drawn as high as the largest size.
  const peak = Math.max(0, ...shown.map((size) => size.demand ?? 0));
  const demandPath = shown.slice(0, -1).map(({ time, demand }, index) => {
    if (demand === null) return "";
    const isJoined = index > 0 && shown[index - 1].demand !== null;
    return `${isJoined ? "V" : `M${x(time)} `}${y(peak ? (demand * highest) / peak : 0)}H${x(shown[index + 1].time)}`;
  });
  const demandName = shownGroup()?.demand?.name;

  const pointed = start + (state.pointer ?? 1) * (end - start);
  const read = all[indexAt(pointed)];
  const onpointermove = (/** @type {PointerEvent & { currentTarget: Element }} */ event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    update({ pointer: Math.min(1, Math.max(0, (event.clientX - left) / width)) });
  };
  const drawing = h(
    "svg",
    {
      viewBox: `0 0 ${UNITS} ${UNITS}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `From ${shown[0].total} machines at ${clock(start)} to ${shown[shown.length - 1].total} now`,
      onpointermove,
      onpointerleave: () => update({ pointer: null }),
    },
    h("path.grid", { d: levels.map((level) => `M0 ${y(level)}H${UNITS}`).join("") }),
    h("path.area", { d: `${steps("ready")}V${UNITS}H0Z` }),
    SERIES.map((name) => h(`path.${name}`, { d: steps(name) })),
    demandName && h("path.demand", { d: demandPath.join("") }),
    state.pointer !== null && h("path.cursor", { d: `M${x(pointed)} 0V${UNITS}` }),
  );
  return h(
    "div.chart",
    {},
    h(
      "div.legend",
      {},
      SERIES.map((name) => h(`span.${name}`, {}, `${name} `, h("strong", {}, count(read[name])))),
      demandName && h("span.demand", {}, `${demandName} `, h("strong", {}, read.demand === null ? "unknown" : measure(read.demand)), ` (peak ${measure(peak)})`),
      state.pointer !== null && h("time", {}, clock(pointed)),
    ),
    h("div.levels", { "aria-hidden": true }, levels.map((level) => h("span", {}, count(level)))),
    h("div.plot", {}, drawing),
    h("div.times", { "aria-hidden": true }, [start, (start + end) / 2, end].map((time) => h("span", {}, clock(time)))),
  );
}
