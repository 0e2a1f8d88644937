// Labels: showing them, and choosing from those that the customer's messages carry.

import { Refusal, get } from "./api.js";
import { fill, h } from "./dom.js";
import { choiceField, textField } from "./forms.js";

/** @typedef {?Record<string, string | string[]>} Labels */

/** Each as name=value.  A name has no "=". @param {Labels} labels */
function pairsOf(labels) {
  return Object.entries(labels ?? {}).flatMap(([name, values]) => [values].flat().map((value) => `${name}=${value}`));
}

/** @param {string[]} pairs */
function labelsOf(pairs) {
  const labels = Object.create(null);
  for (const pair of pairs) {
    const [name, ...value] = pair.split("=");
    if (!value.length) throw new Refusal({ message: "write each like project=7", field: "labels" });
    (labels[name.trim()] ??= []).push(value.join("="));
  }
  return pairs.length ? labels : null;
}

/** @returns {Promise<{pair: string, is_default: boolean}[]>} */
function offered() {
  return get("/labels").then(({ data }) =>
    data.map((/** @type {any} */ each) => ({ ...each, pair: `${each.name}=${each.value}` })), () => []);
}

/** @param {Labels} labels */
export function labelChips(labels) {
  return labels && pairsOf(labels).map((pair) => h("code", "chip", pair));
}

/** Hidden where nobody uses labels. @param {Labels} [labels] none for a new endpoint */
export function labelsField(labels) {
  const chosen = pairsOf(labels ?? null);
  const others = textField("labels", "Other labels", { placeholder: "project=7, project=8" });
  const [boxes, help] = [h("div", "choices"), h("p", "help")];
  const element = h("fieldset", { hidden: true }, h("legend", "", "Labels"), help, boxes, others.element);
  const ticked = () => [...boxes.querySelectorAll("input")].filter((box) => box.checked).map((box) => box.value);
  const pairs = () => element.hidden ? chosen
    : [...new Set([...ticked(), ...String(others.read() ?? "").split(",").filter((pair) => pair.trim())])];

  offered().then((known) => {
    const all = [...new Set([...chosen, ...known.map(({ pair }) => pair)])];
    const usual = known.filter((each) => each.is_default && labels === undefined).map(({ pair }) => pair).join(", ");
    fill(help, "For each label that you choose, a message must carry one of the chosen values. ",
      usual ? `Unless you choose another value: ${usual}.` : "Choose none to receive all.");
    fill(boxes, all.map((value) => h("label", "choice",
      h("input", { type: "checkbox", value, checked: chosen.includes(value) }), h("code", "", value))));
    element.hidden = !all.length;
  });
  const isChanged = () => String(pairs().toSorted()) !== String(chosen.toSorted());
  return { name: "labels", element, read: () => labelsOf(pairs()), isChanged };
}

/** @param {?string} [value] as in the address */
export function labelsFilter(value) {
  const field = choiceField("labels", "Label", [["", "All"], ...(value ? [[value]] : [])], { value });
  const select = /** @type {HTMLSelectElement} */ (field.element.querySelector("select"));
  field.element.hidden = !value;
  offered().then((known) => known.forEach(({ pair }) => {
    const json = JSON.stringify(labelsOf([pair]));
    (json === value ? select.options[1] : select.appendChild(h("option", { value: json }))).text = pair;
    field.element.hidden = false;
  }));
  return field;
}
