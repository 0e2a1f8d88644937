// The event types that the application has described.

import { eventTypes } from "./api.js";
import { h } from "./dom.js";
import { indented } from "./format.js";
import { NEVER, region } from "./region.js";
import { badge, code, empty, heading } from "./widgets.js";

/** @typedef {import("./types.js").EventType} EventType */

/** @param {string} title @param {?string} value */
function sample(title, value) {
  return value !== null && h("div", "", h("p", "help", title), code(indented(value)));
}

/** @param {EventType} type */
function entry({ name, description, schema, example, deprecated }) {
  const samples = [sample("Example", example), sample("Schema", schema)];
  return h("details", { "data-key": name },
    h("summary", "", h("span", "grow", h("code", "name", name), h("span", "help", description)),
      deprecated && badge("deprecated")),
    h("div", "padded samples", samples.some(Boolean) ? samples : h("p", "muted", "It has no example or schema.")));
}

export function catalogueScreen() {
  const show = (/** @type {EventType[]} */ data) => data.length ? data.map(entry)
    : empty("inbox", "No event types are listed", "An endpoint can still receive all events, or those that you name.");
  return [
    heading("Event types", "What you can subscribe to, with an example of each."),
    h("div", "card", region(eventTypes, show, () => NEVER)),
  ];
}
