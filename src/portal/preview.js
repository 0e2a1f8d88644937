// What a filter or a format makes of the latest messages, while it is being typed.

import { send } from "./api.js";
import { fill, h } from "./dom.js";
import { indented, number, plural, relative } from "./format.js";
import { showProblem, valuesOf } from "./forms.js";
import { badge, code, notice } from "./widgets.js";

/** @typedef {import("./types.js").Preview} Preview */

const PAUSE_MS = 350;

/** @param {Preview} row */
export function bodyOf({ body, body_bytes, error }) {
  if (body === null) return notice("bad", "No body can be made", error);
  return h("div", "", code(/^[[{]/.test(body) ? indented(body) : body),
    body_bytes > 65536 && h("p", "help", `This is the start of ${number(body_bytes)} bytes.`));
}

/** @param {Preview[]} rows */
export function passCount(rows) {
  const passing = rows.filter((row) => row.passes).length;
  const what = plural(rows.length, rows[0].message_id ? "recent message" : "example");
  return passing ? h("p", "", `The filter passes ${passing} of ${what}.`)
    : notice("warn", `The filter passes none of ${what}`, "Check its names and types against the payloads.");
}

/** @param {Preview} row @param {import("./dom.js").Content} mark @param {HTMLElement} content @param {number} index */
function sample({ event_type, message_id, created_at }, mark, content, index) {
  return h("details", { open: !index }, h("summary", "", mark, h("code", "grow", event_type),
    h("span", "help", message_id ? relative(created_at) : "Example")), content);
}

const SHOW = {
  filter: (/** @type {Preview[]} */ rows) => [passCount(rows), h("div", "choices", rows.map((row, index) =>
    sample(row, row.passes ? badge("ok", "Passes") : badge(row.error ? "fault" : "skipped"),
      h("div", "", row.error && h("p", "problem", row.error), code(indented(row.payload_start))), index)))],
  format: (/** @type {Preview[]} */ rows) =>
    [h("div", "choices", rows.map((row, index) => sample(row, null, bodyOf(row), index)))],
};

/** @param {string} endpoint_id @param {keyof typeof SHOW} option @param {import("./forms.js").Field[]} fields */
export function livePreview(endpoint_id, option, fields) {
  const tried = fields.filter(({ name }) => ["filter", "format", "template"].includes(name));
  const [result, problem] = [h("div", "stack"), h("p", "problem")];
  let timer = 0;

  async function update() {
    const mine = timer;
    try {
      const { data } = await send("POST", "/preview", { endpoint_id, ...valuesOf(tried) });
      if (mine !== timer) return;
      showProblem(null, tried, problem);
      fill(result, data.length ? SHOW[option](data) : h("p", "muted", "There is no message or example to try yet."));
    } catch (error) {
      if (mine !== timer) return;
      showProblem(error, tried, problem);
      fill(result, h("p", "muted", "It appears once this is valid."));
    }
  }

  for (const { element } of tried) {
    element.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(update, PAUSE_MS);
    });
  }
  update();
  return h("section", "live", h("h3", "", option === "filter" ? "Preview" : "The body that you would get"), problem,
    result);
}
