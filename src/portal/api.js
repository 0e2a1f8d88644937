// Requests to the JSON API.

import { withQuery } from "./address.js";
import { remembered } from "./visit.js";

export class Refusal extends Error {
  /** @param {{message: string, hint?: ?string, field?: ?string}} error @param {Response} [response] */
  constructor({ message, hint, field }, response) {
    super(message);
    this.hint = hint;
    this.field = field;
    this.status = response?.status ?? 0;
    this.retryAfterMs = 1000 * Number(response?.headers.get("Retry-After")) || 0;
  }
}

/** A value that goes into a request as it was typed. */
export class JsonText extends String {}

/** Who is looking.  main.js fills it in before it shows a screen. @type {import("./types.js").Session} */
export const session = { tenant: null, name: null, operator: false, read_only: true, paused_until: null };

/** The fields that hold somebody's own JSON.  They stay text, since parsing rounds numbers and reorders keys. */
const OWN_JSON = /^"(template|signature_options|example|schema)"/;

/** @param {string} json an object, or a list of them in "data" */
function parse(json) {
  let [depth, ownDepth, start, kept] = [0, 0, 0, ""];
  for (const { 0: token, 1: colon, index } of json.matchAll(/"(?:[^"\\]|\\.)*"(\s*:)?|[{}[\],]/g)) {
    if (depth === ownDepth && start && ",}".includes(token)) {
      const text = json.slice(start, index).trim();
      kept += text === "null" ? text : JSON.stringify(text);
      [ownDepth, start] = [0, index];
    } else if (colon && !ownDepth && (depth === 1 || depth === 3) && OWN_JSON.test(token)) {
      kept += json.slice(start, index + token.length);
      [ownDepth, start] = [depth, index + token.length];
    }
    depth += "{[".includes(token) ? 1 : "}]".includes(token) ? -1 : 0;
  }
  return JSON.parse(kept + json.slice(start) || "null");
}

/** Escapes let a database of any encoding take the request, and answer for itself. @param {object} body */
function toAsciiJson(body) {
  const escape = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const members = Object.entries(body).filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${JSON.stringify(name)}:${value instanceof JsonText ? value : JSON.stringify(value)}`);
  return `{${members}}`.replace(/[\u007f-\uffff]/g, escape);
}

/** @param {Response} response @param {string} text */
function refusalOf(response, text) {
  try {
    if (typeof JSON.parse(text).message === "string") return new Refusal(JSON.parse(text), response);
  } catch {
    // The application, or a proxy before it, has answered in its own way.
  }
  return new Refusal({ message: `the server answered ${response.status}`, hint: "Try again in a moment." }, response);
}

/**
 * The answer's text.  A refusal of the token is also announced to the window, as the event "expired".
 * An answer to an earlier token never arrives, so nothing can show it.
 * @param {string} method @param {string} path with its query @param {object} [body] @returns {Promise<string>}
 */
export async function request(method, path, body) {
  const token = remembered("token");
  const answer = await fetch(new URL(`api${path}`, import.meta.url), {
    method,
    headers: { Authorization: `Bearer ${encodeURIComponent(token ?? "")}`, "Content-Type": "application/json" },
    body: body && toAsciiJson(body),
  }).then(async (response) => ({ response, text: await response.text() })).catch(() => null);

  if (token !== remembered("token")) return new Promise(() => null);
  if (!answer) throw new Refusal({ message: "the server cannot be reached", hint: "Check your connection." });
  if (answer.response.ok) return answer.text;
  if (answer.response.status === 401) dispatchEvent(new Event("expired"));
  throw refusalOf(answer.response, answer.text);
}

/** @param {string} path @param {import("./address.js").Query} [query] @returns {Promise<any>} */
export async function get(path, query) {
  return parse(await request("GET", withQuery(path, query)));
}

/** @returns {Promise<import("./types.js").EventType[]>} */
export async function eventTypes(before = "") {
  const { data, next } = await get("/event-types", { before });
  return next ? [...data, ...await eventTypes(next)] : data;
}

/** @param {"POST" | "PUT" | "PATCH" | "DELETE"} method @param {string} path @returns {Promise<any>} */
export async function send(method, path, body = {}) {
  return parse(await request(method, withQuery(path), method === "DELETE" ? undefined : body));
}
