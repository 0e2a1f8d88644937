// Numbers, times and JSON as people read them.  Times are in the tenant's time zone, or else the browser's.

import { session } from "./api.js";
import { h } from "./dom.js";

export const NOTHING = "\u2013";
export const DOT = " \u00b7 ";
export const HOUR_MS = 3600_000;

/** @param {?number} value */
export function number(value) {
  return value === null ? NOTHING : value.toLocaleString();
}

/** @param {number} count @param {string} one */
export function plural(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** Rounded down, so that 100% means no failure. @param {?number} share */
export function percent(share) {
  return share === null ? NOTHING : `${number(Math.floor(share * 1000) / 10)}%`;
}

/** @param {number} attempts @param {number} failed */
export function successRate(attempts, failed) {
  return percent(attempts ? (attempts - failed) / attempts : null);
}

/** @param {?number} ms */
export function duration(ms) {
  if (ms === null) return NOTHING;
  return ms < 1000 ? `${Math.ceil(ms)} ms` : `${number(Math.round(ms / 100) / 10)} s`;
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} url */
export function withoutScheme(url) {
  return url.replace(/^https?:\/\//, "");
}

/** A URL that wraps at its slashes. @param {string} url */
export function shownUrl(url) {
  if (url === "poll") return h("span", "", "Fetched by a listener");
  return h("span", "", withoutScheme(url).split(/(?=\/)/).flatMap((part) => [h("wbr"), part]));
}

/** The tenant's, if it has one that this browser knows. */
export function timeZone() {
  if (!session.time_zone) return undefined;
  try {
    new Date().toLocaleString("en", { timeZone: session.time_zone });
    return session.time_zone;
  } catch {
    return undefined;
  }
}

/** @param {string | number} moment @param {Intl.DateTimeFormatOptions} format @param {string} [locale] */
export function clock(moment, format, locale) {
  return new Date(moment).toLocaleString(locale, { ...format, timeZone: timeZone() });
}

/** @param {string} moment @param {string} text */
function timeElement(moment, text) {
  const title = clock(moment, { dateStyle: "full", timeStyle: "long" });
  return h("time", { datetime: moment, title, "aria-live": "off" }, text);
}

/** @param {string} moment */
export function time(moment) {
  const year = clock(moment, { year: "numeric" }) === clock(Date.now(), { year: "numeric" }) ? undefined : "numeric";
  return timeElement(moment, clock(moment, {
    year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit",
    timeZoneName: timeZone() ? "short" : undefined,
  }));
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

/** @param {string} moment */
function relativeText(moment) {
  const seconds = (Date.parse(moment) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? ["second", 1];
  const words = new Intl.RelativeTimeFormat("en", { numeric: unit === "second" ? "auto" : "always" });
  return words.format(Math.round(seconds / length), unit);
}

/** "5 minutes ago" or "in 2 hours", which keeps time. @param {?string} moment */
export function relative(moment) {
  return moment ? Object.assign(timeElement(moment, relativeText(moment)), { className: "relative" }) : NOTHING;
}

setInterval(() => {
  for (const each of document.hidden ? [] : document.querySelectorAll("time.relative")) {
    const text = relativeText(each.getAttribute("datetime") ?? "");
    if (text !== each.textContent) each.textContent = text;
  }
}, 1000);

/** How far the clock is ahead of UTC at a moment, in milliseconds. @param {number} moment */
function offsetAt(moment) {
  const name = clock(moment, { timeZoneName: "longOffset" }, "en");
  const [, sign = "+", hours = 0, minutes = 0] = /GMT(\D)(\d+):(\d+)/.exec(name) ?? [];
  return (sign === "+" ? 1 : -1) * (Number(hours) * HOUR_MS + Number(minutes) * 60_000);
}

/** The value of a datetime-local input. @param {number} moment */
export function toLocalInput(moment) {
  return new Date(moment + offsetAt(moment)).toISOString().slice(0, 16);
}

/** The moment that such a value stands for, or NaN. @param {string} value */
export function fromLocalInput(value) {
  const asUtc = Date.parse(`${value}Z`);
  return asUtc - offsetAt(asUtc - offsetAt(asUtc));
}

/** Indents JSON without parsing it, which would round large numbers and reorder keys. @param {string} json */
export function indented(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (["{", "[", ","].includes(token)) return token + line();
    if (["}", "]"].includes(token)) return line() + token;
    return token === ":" ? ": " : token.trim();
  });
}
