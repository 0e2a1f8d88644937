// Adding and editing an endpoint.

import { href } from "./address.js";
import { get, send } from "./api.js";
import { h } from "./dom.js";
import { ask, textField } from "./forms.js";
import { labelsField } from "./labels.js";
import { NEVER, changed, region } from "./region.js";
import { badge, toast } from "./widgets.js";

/** @typedef {import("./types.js").EventType} EventType */

/** @param {EventType} type @param {boolean} checked */
function checkbox({ name, description, deprecated }, checked) {
  return h("label", "choice", h("input", { type: "checkbox", value: name, checked }),
    h("span", "", h("code", "", name), " ", deprecated && badge("deprecated"), h("span", "help", description)));
}

/**
 * The catalogue's types to tick, and a line for patterns.
 * @param {string[]} chosen @returns {import("./forms.js").Field}
 */
function eventTypesField(chosen) {
  const others = textField("event_types", "Other types or patterns",
    { value: chosen.join(", "), placeholder: "invoice.*, user.created" });
  const input = /** @type {HTMLInputElement} */ (others.element.querySelector("input"));
  const typed = () => input.value.split(/[\s,]+/).filter(Boolean);

  // Until the catalogue has come, and if it never does, the line holds all that is chosen.
  const boxes = region(() => get("/event-types"), (/** @type {{data: EventType[]}} */ { data }) => {
    const names = typed();
    const offered = data.filter((type) => !type.deprecated || names.includes(type.name));
    input.value = names.filter((name) => !offered.some((type) => type.name === name)).join(", ");
    return offered.length > 0 && h("div", "choices", offered.map((type) => checkbox(type, names.includes(type.name))));
  }, () => NEVER);

  const read = () => {
    const ticked = [...boxes.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
    const names = [...new Set([...ticked, ...typed()])];
    return names.length ? names : null;
  };
  const element = h("fieldset", "", h("legend", "", "Events"),
    h("p", "help", "Choose none to receive them all."), boxes, others.element);
  const isChanged = () => String(read()?.sort() ?? "") !== String([...new Set(chosen)].sort());
  return { name: "event_types", element, read, isChanged };
}

/** @param {import("./types.js").Endpoint} [endpoint] */
function fields(endpoint) {
  return [
    textField("url", "URL", { value: endpoint?.url, type: "url", placeholder: "https://example.com/webhooks" }),
    textField("description", "Description", { value: endpoint?.description, placeholder: "Optional" }),
    eventTypesField(endpoint?.event_types ?? []),
    labelsField(endpoint?.labels),
  ];
}

export function addEndpoint() {
  ask("Add an endpoint", null, fields(), "Add endpoint", async (values) => {
    const { id } = await send("POST", "/endpoints", values);
    location.assign(href(`/endpoints/${id}/secret`));
    toast("Endpoint added. Next, verify its requests with this secret.");
  });
}

/** @param {import("./types.js").Endpoint} endpoint */
export function editEndpoint(endpoint) {
  ask("Edit the endpoint", null, fields(endpoint), "Save", async (_, changes) => {
    await send("PATCH", `/endpoints/${endpoint.id}`, { ...changes, url: changes.url === null ? "" : changes.url });
    changed("Saved.");
  });
}
