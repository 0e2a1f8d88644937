// The parts that screens are made of.

import { here, hereWith } from "./address.js";
import { Refusal } from "./api.js";
import { h, icon, landmark } from "./dom.js";
import { capitalised } from "./format.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  healthy: "good", succeeded: "good", ok: "good",
  degraded: "warn", pending: "warn", paused: "warn", deprecated: "warn", "half-open": "warn", behind: "warn",
  failing: "bad", failed: "bad", disabled: "bad", open: "bad", fault: "bad", stalled: "bad",
};

/** @param {string} status */
export function badge(status, label = capitalised(status)) {
  return h("span", `badge ${TONES[status] ?? "plain"}`, label);
}

/** @param {Content} label @param {(event: Event) => unknown} onclick */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: kind, onclick }, label);
}

/** @param {string} href @param {Content[]} content */
export function link(href, ...content) {
  return h("a", { href }, ...content);
}

/** @param {string} href @param {string} label */
export function backLink(href, label) {
  return h("a", { href, class: "back" }, icon("back"), label);
}

/** @param {Content} title @param {Content} subtitle @param {Content[]} actions */
export function heading(title, subtitle, ...actions) {
  return h("div", "heading", h("div", "", h("h1", "", title), h("p", "muted", subtitle)), h("div", "row", ...actions));
}

/** @param {Content} title @param {Content} actions @param {Content[]} content */
export function card(title, actions, ...content) {
  return h("section", "card", h("div", "card-head", h("h2", "", title), h("div", "row", actions)), ...content);
}

/**
 * @param {import("./dom.js").IconName} picture
 * @param {string} title @param {Content} advice @param {Content} [action]
 */
export function empty(picture, title, advice, action) {
  return h("div", "empty", icon(picture), h("strong", "", title), h("p", "muted", advice), action);
}

/** @param {Tone} tone @param {Content} title @param {Content} text @param {Content[]} actions */
export function notice(tone, title, text, ...actions) {
  return h("div", `notice ${tone}`, icon(tone === "good" ? "check" : tone === "bad" ? "alert" : "clock"),
    h("div", "grow", h("strong", "", title), h("p", "", text)), h("div", "row", ...actions));
}

/** @param {unknown} error @returns {[message: string, hint: string]} */
export function explain(error) {
  const { message, hint } = /** @type {Refusal} */ (error);
  return [`${capitalised(message)}.`, hint ?? ""];
}

/** @param {string} text */
export function toast(text, tone = "good") {
  const element = h("div", `toast ${tone}`, icon(tone === "good" ? "check" : "alert"), text);
  landmark("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), tone === "good" ? 5000 : 15_000);
}

/** Labels with their values, leaving out those that have none. @param {[string, Content][]} pairs */
export function facts(pairs, kind = "facts") {
  const given = pairs.filter(([, value]) => value != null && value !== false);
  return h("dl", kind, given.map(([label, value]) => h("div", "", h("dt", "", label), h("dd", "", value))));
}

/**
 * @template Row
 * @typedef {[label: string, cell: (row: Row) => Content, kind?: string]} Column
 */

/**
 * On a phone each row becomes a block, and the cells carry their labels.
 * @template Row
 * @param {Column<Row>[]} columns @param {Row[]} rows
 */
export function table(columns, rows) {
  const head = columns.map(([label, , kind]) => h("th", { scope: "col", class: kind }, label));
  const cells = (/** @type {Row} */ row) =>
    columns.map(([label, cell, kind]) => h("td", { class: kind, "data-label": label }, cell(row)));
  const keyOf = (/** @type {any} */ row) => row.id ?? row.message_id ?? row.endpoint_id ?? row.tenant;
  return h("table", "", h("thead", "", h("tr", "", head)),
    h("tbody", "", rows.map((row) => h("tr", { "data-key": keyOf(row) }, cells(row)))));
}

/**
 * A page of a list between links to the rest.  Those above it are a few keys away, and take over from those below.
 * @param {HTMLElement} page @param {?string} [next] @param {Content} [note] how far the page goes
 */
export function paged(page, next, note) {
  const isFirst = !here().query.has("before");
  if (isFirst && !next) return [page];
  const isRanked = Number(next ?? here().query.get("before")) > 0;
  const links = () => [
    h("p", "grow help", note || (next ? "The list goes on." : "The list ends here.")),
    !isFirst && h("a", { class: "button", href: hereWith({ before: null }) }, isRanked ? "First" : "Newest"),
    next && h("a", { class: "button", href: hereWith({ before: next }) }, isRanked ? "Next" : "Older"),
  ];
  const above = h("nav", { class: "pager", "aria-label": "Pages", "data-key": "pages" }, links());
  const onclick = () => [...above.querySelectorAll("a")].at(-1)?.focus();
  return [above, page, page.tagName === "TABLE" &&
    h("nav", { class: "pager", "aria-label": "Pages, below", "data-key": "pages below", onclick }, links())];
}

/** @param {string} label @param {[label: string, href: string, isCurrent: boolean][]} items */
export function tabs(label, items, kind = "tabs") {
  return h("nav", { class: kind, "aria-label": label },
    items.map(([text, href, isCurrent]) => h("a", { href, "aria-current": isCurrent && "page" }, text)));
}

/** @param {() => string | Promise<string>} text */
export function copyButton(text, label = "Copy") {
  return button([icon("copy"), label], async () => {
    try {
      await navigator.clipboard.writeText(await text());
      toast("Copied.");
    } catch (error) {
      toast(error instanceof Refusal ? explain(error).join(" ")
        : "This page may not use the clipboard. Select the text and copy it instead.", "bad");
    }
  });
}

/** Text that scrolls, and so must be reachable by keyboard. @param {string} text */
export function code(text) {
  return h("pre", { tabindex: 0 }, text);
}
