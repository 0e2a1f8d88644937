// Forms and dialogs.  A field has the name of the API's, so a refusal finds its place beside it.

import { here, hereWith } from "./address.js";
import { JsonText, Refusal, send } from "./api.js";
import { fill, h, icon, landmark, newId } from "./dom.js";
import { goTo, markOf } from "./focus.js";
import { fromLocalInput, indented, timeZone, toLocalInput } from "./format.js";
import { changed } from "./region.js";
import { button, explain, toast } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {{name: string, element: HTMLElement, read: () => unknown, isChanged: () => boolean}} Field */
/** @typedef {Record<string, any>} Values */
/** @typedef {(values: Values, changes: Values) => Promise<unknown>} Submit changes has only what was edited */
/** @typedef {{value?: ?string, help?: string, placeholder?: string, type?: string, rows?: number}} Options */

/**
 * @param {string} name @param {string} label
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control @param {Options} options
 * @returns {Field}
 */
function labelled(name, label, control, { value, help }) {
  const [id, helpId] = [newId(), newId()];
  Object.assign(control, { id, name }, value == null ? {} : { value });
  control.setAttribute("aria-describedby", helpId);
  const element = h("div", "field", h("label", { for: id }, label), control,
    h("div", { id: helpId }, h("p", "problem"), help && h("p", "help", help)));
  // A control drops line breaks and the like, so one that was left alone gives back what it was given.
  const shown = control.value;
  const isChanged = () => control.value !== shown;
  const read = () => (isChanged() ? control.value.trim() && control.value : value ?? shown) || null;
  return { name, element, isChanged, read };
}

/** @param {string} name @param {string} label @param {Options} options */
export function textField(name, label, options = {}) {
  const { placeholder, type, rows } = options;
  const autocomplete = type === "password" ? "new-password" : "off";
  const shared = { placeholder, autocomplete, spellcheck: "false", autocapitalize: "off" };
  return labelled(name, label, rows ? h("textarea", { ...shared, rows }) : h("input", { ...shared, type }), options);
}

/** @param {string} name @param {string} label @param {string[][]} choices values and labels @param {Options} options */
export function choiceField(name, label, choices, options = {}) {
  const select = h("select", {}, choices.map(([value, text]) => h("option", { value }, text ?? value)));
  return labelled(name, label, select, options);
}

/** A local time, which is read as an instant. @param {string} name @param {string} label @param {Options} options */
export function timeField(name, label, options = {}) {
  const value = options.value && Date.parse(options.value) ? toLocalInput(Date.parse(options.value)) : null;
  const field = textField(name, timeZone() ? `${label} (${timeZone()})` : label,
    { ...options, value, type: "datetime-local" });
  const read = () => {
    if (value && !field.isChanged()) return options.value;
    // One that is partly filled in has no value either.
    if (!field.read() && !field.element.querySelector("input")?.validity.badInput) return null;
    const moment = fromLocalInput(String(field.read()));
    if (!Number.isNaN(moment)) return new Date(moment).toISOString();
    throw new Refusal({ message: "this is not a valid time", hint: "Give both the date and the time.", field: name });
  };
  return { ...field, read };
}

/** @param {string} name @param {string} label @param {?string} json @param {Options} options */
export function jsonField(name, label, json, options) {
  const field = textField(name, label, { rows: 4, ...options, value: json && indented(json) });
  const read = () => {
    const text = String(field.read());
    try {
      return JSON.parse(text) === null ? null : new JsonText(text);
    } catch (error) {
      throw new Refusal({ message: "this is not valid JSON", hint: explain(error)[0], field: name });
    }
  };
  return { ...field, read };
}

/** @param {Field[]} fields @returns {Values} */
export function valuesOf(fields) {
  return Object.fromEntries(fields.map((field) => [field.name, field.read()]));
}

/** The API's words, with the form's labels for its fields. @param {unknown} error @param {Field[]} fields */
function inFormsWords(error, fields) {
  const labelOf = (/** @type {string} */ word) =>
    fields.find(({ name }) => name === word.toLowerCase())?.element.querySelector("legend, label")?.textContent;
  return explain(error).join(" ").replace(/"[^"]*"|\b\w+_\w+\b|^\w+/g, (word) => labelOf(word) ?? word);
}

/**
 * Shows a refusal at its field, and returns that.  With none, it clears the last.
 * @param {unknown} error @param {Field[]} fields @param {Element} otherwise
 */
export function showProblem(error, fields, otherwise) {
  for (const { element } of fields) {
    for (const old of element.querySelectorAll(".problem")) fill(old);
    for (const control of element.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  }
  fill(otherwise);
  if (!error) return null;
  const place = fields.find(({ name }) => error instanceof Refusal && name === error.field)?.element
    .querySelector(".problem");
  fill(place ?? otherwise, inFormsWords(error, fields));
  const control = /** @type {?HTMLElement} */ (place?.closest(".field")?.querySelector("input, select, textarea"));
  control?.setAttribute("aria-invalid", "true");
  return control;
}

/**
 * @param {Field[]} fields @param {string} label of the button @param {Submit} submit
 * @param {{before?: Content, after?: Content, beside?: Content, kind?: string}} more
 */
export function form(fields, label, submit, { before, after, beside, kind = "primary" } = {}) {
  const problem = h("p", { class: "problem", role: "alert" });
  const go = h("button", kind, label);
  const element = h("form", { novalidate: true, onsubmit }, before, fields.map((field) => field.element), after,
    problem, h("div", "row buttons", beside, go));

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (go.ariaDisabled) return;
    go.ariaDisabled = "true";
    showProblem(null, fields, problem);
    try {
      await submit(valuesOf(fields), valuesOf(fields.filter((field) => field.isChanged())));
    } catch (error) {
      showProblem(error, fields, problem)?.focus();
    }
    go.ariaDisabled = null;
  }
  return element;
}

/**
 * Fields whose values live in the address.
 * @param {(valueOf: (name: string) => Options) => Field[]} makeFields
 */
export function filters(makeFields) {
  const fields = makeFields((name) => ({ value: here().query.get(name) }));
  const element = form(fields, "Search", async (values) => {
    const address = hereWith({ ...values, before: null });
    if (address === location.hash) changed();
    else location.assign(address);
  }, { kind: "" });
  element.className = "filters";
  return element;
}

/** @param {string} title @param {(close: () => void) => Content} content */
export function dialog(title, content) {
  const id = newId();
  const element = h("dialog", { "aria-labelledby": id });
  // What opened it may be drawn anew meanwhile.
  const opener = markOf(document.activeElement ?? document.body);
  element.addEventListener("close", () => {
    element.remove();
    if (document.activeElement === document.body) goTo(opener, landmark("main"));
  });
  const close = () => element.close();
  const cross = h("button", { class: "quiet close", "aria-label": "Close", onclick: close }, icon("close"));
  fill(element, h("h2", { id }, title), content(close), cross);
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * A dialog that closes once its form is accepted.
 * @param {string} title @param {?string} text @param {Field[]} fields @param {string} label @param {Submit} submit
 * @param {Content} [after]
 */
export function ask(title, text, fields, label, submit, kind = "primary", after) {
  dialog(title, (close) => form(fields, label, (...given) => submit(...given).then(close),
    { before: text && h("p", "muted", text), after, beside: button("Cancel", close), kind }));
}

/** Unless nothing was edited. @param {"PUT" | "PATCH"} method @param {string} path @param {Values} edits */
export async function save(method, path, edits) {
  if (!Object.keys(edits).length) return toast("Nothing was changed.", "plain");
  await send(method, path, edits);
  changed("Saved.");
}
