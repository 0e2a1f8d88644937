// Attempts and failures over time.

import { here, hereWith } from "./address.js";
import { get } from "./api.js";
import { fill, h, svg } from "./dom.js";
import { clock, number, plural, successRate } from "./format.js";
import { region } from "./region.js";
import { card, empty, facts, tabs } from "./widgets.js";

/** @typedef {import("./types.js").Bar} Bar */

const PERIODS = { 1: "24 hours", 7: "7 days", 90: "90 days" };

/** Which bar is read out, through new answers too. */
let chosen = Infinity;

/** The least even, round number that is no smaller. @param {number} value */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  const tops = [12, 16, 20, 30, 40, 60, 80, 100].map((step) => (step * power) / 10);
  return tops.find((top) => top >= value && top % 2 === 0) ?? value;
}

/** @param {Bar} bar @param {number} index @param {number} top */
function column({ attempts, failed }, index, top) {
  const part = (/** @type {string} */ kind, /** @type {number} */ count) => {
    const height = count && Math.max(1.5, (100 * count) / top);
    return svg("rect", { class: kind, x: index + 0.14, width: 0.72, y: 100 - height, height });
  };
  return svg("g", {}, part("all", attempts), part("failed", failed));
}

/** A slider that nobody sees lets keys choose a bar. @param {Bar[]} bars @param {Intl.DateTimeFormatOptions} format */
function plot(bars, format) {
  const top = roundedUp(Math.max(...bars.map((bar) => bar.attempts)));
  const [slot, readout] = [svg("rect", { class: "slot", width: 1, height: 100 }), h("p", "help")];
  const slider = h("input", { type: "range", max: bars.length - 1, "aria-label": "Bars of the chart" });
  slider.oninput = () => choose(slider.valueAsNumber);

  /** @param {number} index */
  function choose(index) {
    chosen = Math.max(0, Math.min(index, bars.length - 1));
    const { at, attempts, failed } = bars[chosen];
    slider.valueAsNumber = chosen;
    slider.ariaValueText = `${clock(at, format)}: ${plural(attempts, "attempt")}, ${number(failed)} failed`;
    slot.setAttribute("x", String(chosen));
    fill(readout, slider.ariaValueText);
  }
  const point = (/** @type {any} */ { clientX }) => {
    const { x, width } = picture.getBoundingClientRect();
    choose(Math.floor(((clientX - x) / width) * bars.length));
  };
  const picture = svg("svg", { viewBox: `0 0 ${bars.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true",
    onpointermove: point, onpointerdown: point },
  slot, [0, 50, 100].map((y) => svg("line", { x2: bars.length, y1: y, y2: y })),
  bars.map((bar, index) => column(bar, index, top)));
  choose(chosen);
  return h("div", "chart", slider, h("div", "scale", [top, top / 2, 0].map((value) => h("span", "", number(value)))),
    picture, h("div", "axis", [0, 1, 2, 3].map((n) => h("span", "", clock(bars[(n * bars.length) >> 2].at, format)))),
    readout);
}

/** @param {import("./types.js").Chart} chart @param {string} days */
function show({ bars }, days) {
  const [attempts, failed] = bars.reduce(([a, f], bar) => [a + bar.attempts, f + bar.failed], [0, 0]);
  if (!attempts) return empty("clock", "No attempts in this period", "Each request to an endpoint is counted here.");
  return h("div", "padded",
    facts([["Attempts", number(attempts)], ["Failed", number(failed)], ["Success", successRate(attempts, failed)]],
      "legend"),
    plot(bars, days === "90" ? { month: "short", day: "numeric" }
      : { weekday: days === "7" ? "short" : undefined, hour: "numeric" }));
}

/** @param {string} [endpointId] */
export function chartCard(endpointId) {
  const days = Object.keys(PERIODS).find((each) => each === here().query.get("days")) ?? "1";
  const periods = tabs("Period",
    Object.entries(PERIODS).map(([each, label]) => [label, hereWith({ days: each }), each === days]), "segments");
  chosen = Infinity;
  return card("Activity", periods,
    region(() => get("/chart", { endpoint_id: endpointId, days }), (chart) => show(chart, days)));
}
