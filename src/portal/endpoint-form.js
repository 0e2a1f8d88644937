// Adding and editing an endpoint.

import { href } from "./address.js";
import { Refusal, eventTypes, send } from "./api.js";
import { h } from "./dom.js";
import { ask, save, textField } from "./forms.js";
import { labelsField } from "./labels.js";
import { NEVER, region } from "./region.js";
import { badge, toast } from "./widgets.js";

/** @typedef {import("./types.js").EventType} EventType */

/** @param {EventType} type @param {boolean} checked */
function checkbox({ name, description, deprecated }, checked) {
  return h("label", "choice", h("input", { type: "checkbox", value: name, checked }),
    h("span", "", h("code", "", name), " ", deprecated && badge("deprecated"), h("span", "help", description)));
}

/** Words for the names that match nothing in a catalogue. @param {?string[]} names @param {EventType[]} types */
export function unknownTypes(names, types) {
  const unknown = names?.filter((wanted) => types.length &&
    !types.some(({ name }) => (wanted.endsWith("*") ? name.startsWith(wanted.slice(0, -1)) : name === wanted)));
  return unknown?.length ? `nothing in the catalogue of event types matches "${unknown.join('", "')}"` : null;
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
  let [types, warned] = [/** @type {EventType[]} */ ([]), ""];
  const boxes = region(eventTypes, (data) => {
    types = data;
    const names = typed();
    const offered = data.filter((type) => !type.deprecated || names.includes(type.name));
    input.value = names.filter((name) => !offered.some((type) => type.name === name)).join(", ");
    return offered.length > 0 && h("div", "choices", offered.map((type) => checkbox(type, names.includes(type.name))));
  }, () => NEVER);

  const all = () => {
    const ticked = [...boxes.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
    return [...new Set([...ticked, ...typed()])];
  };
  // The catalogue may be incomplete, so this asks once.
  const read = () => {
    const message = unknownTypes(all().filter((name) => !chosen.includes(name)), types);
    if (!message || message === warned) return all().length ? all() : null;
    warned = message;
    throw new Refusal({ message, hint: "Correct that, or press again to keep it.", field: "event_types" });
  };
  const element = h("fieldset", "", h("legend", "", "Events"),
    h("p", "help", "Choose none to receive them all."), boxes, others.element);
  const isChanged = () => String(all().sort()) !== String([...new Set(chosen)].sort());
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

export function addPollingEndpoint() {
  const text = "A small script on your laptop or server fetches the events, and passes them to a local port.";
  ask("Receive without a public URL", text, fields().slice(1), "Add endpoint", async (values) => {
    const { id } = await send("POST", "/endpoints", { ...values, url: "poll", signing: "hmac" });
    location.assign(href(`/endpoints/${id}`));
  });
}

/** @returns {import("./forms.js").Field} */
function loginField() {
  const box = h("input", { type: "checkbox" });
  const element = h("label", "choice", box, "Remove the user name and password that the URL has");
  return { name: "reset", element, read: () => ["credentials"], isChanged: () => box.checked };
}

/** @param {import("./types.js").Endpoint} endpoint */
export function editEndpoint(endpoint) {
  const [url, ...others] = fields(endpoint);
  const all = endpoint.credentials ? [url, loginField(), ...others] : [url, ...others];
  ask("Edit the endpoint", null, all, "Save", async (_, changes) => {
    if (changes.url === null) throw new Refusal({ message: "this field is required", field: "url" });
    const moved = endpoint.credentials && !changes.reset && URL.canParse(changes.url) && new URL(changes.url);
    if (moved && !moved.username && moved.origin !== new URL(endpoint.url).origin) {
      throw new Refusal({ message: "the user name and password are not sent to another host or port", field: "url",
        hint: "Write them into the URL, as in https://user:password@host, or tick Remove." });
    }
    await save("PATCH", `/endpoints/${endpoint.id}`, changes);
  });
}
