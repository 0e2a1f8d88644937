// One message: its payload, and every attempt to deliver it.

import { href, withQuery } from "./address.js";
import { get, request, send, session } from "./api.js";
import { h } from "./dom.js";
import { DOT, duration, indented, relative, shownUrl, time } from "./format.js";
import { labelChips } from "./labels.js";
import { NEVER, QUICK, SLOW, actionButton, region } from "./region.js";
import { backLink, badge, card, code, copyButton, empty, facts, heading, link } from "./widgets.js";

/** @typedef {import("./types.js").Delivery} Delivery */
/** @typedef {import("./types.js").Message} Message */

/** @type {Record<string, string>} */
const HOLDS = {
  paused: "Held while the endpoint is paused.",
  tenant_paused: "Held while all your deliveries are paused.",
  circuit_open: "Held because the endpoint keeps failing. It is sent once the endpoint answers again.",
  retry_after: "Held because your server asked us to slow down.",
  ordering: "Held until an earlier message with the same ordering key is delivered.",
  rate_limit: "Waiting its turn under the rate limit.",
  tenant_rate_limit: "Waiting its turn under the rate limit.",
};

/** When a pending delivery goes out, or why it does not. @param {Delivery} delivery */
export function holdText({ held_reason, next_attempt_at }) {
  if (held_reason) return HOLDS[held_reason] ?? "Held on our side for now. Nothing is lost.";
  const isAhead = next_attempt_at && Date.parse(next_attempt_at) > Date.now();
  return isAhead ? ["Next attempt ", relative(next_attempt_at), "."] : "Being sent now.";
}

/** @param {import("./types.js").Attempt} attempt @param {number} index */
function attemptRow({ attempt, attempted_at, duration_ms, success, status_code, error, response_body }, index) {
  const summary = h("summary", "",
    badge(success ? "succeeded" : "failed", String(status_code ?? "No answer")),
    h("span", "grow", `Attempt ${attempt}`),
    h("span", "muted", duration(duration_ms), DOT, time(attempted_at)));
  return h("details", { open: index === 0 }, summary, h("div", "padded",
    error && error !== `HTTP ${status_code}` && h("p", "", error),
    response_body ? code(response_body) : status_code && h("p", "muted", "The answer had no body.")));
}

/** @param {Delivery} delivery */
function deliveryCard(delivery) {
  const { id, endpoint_id, url, status, attempts } = delivery;
  const label = status === "succeeded" ? "Send again" : "Retry";
  const retry = delivery.can_retry && !session.read_only && actionButton(label,
    () => send("POST", `/deliveries/${id}/retry`).then(() => "Queued to be sent."));
  const state = status === "pending" ? holdText(delivery)
    : (status === "cancelled" || !attempts.length) && `Not delivered: ${delivery.last_error}.`;
  return card(link(href(`/endpoints/${endpoint_id}`), shownUrl(url)), [badge(status), retry],
    state && h("p", "padded muted", state), attempts.map(attemptRow));
}

/** @param {string} id */
function payloadCard(id) {
  const load = () => request("GET", withQuery(`/messages/${id}/payload`));
  const show = (/** @type {string} */ json) =>
    json === "null" ? empty("inbox", "No payload", "It was empty, or has been erased.") : code(indented(json));
  return card("Payload", copyButton(load), region(load, show, () => NEVER));
}

/** @param {Message} message @param {HTMLElement} payload */
function show({ id, event_type, created_at, idempotency_key, ordering_key, labels, deliveries }, payload) {
  const about = facts([
    ["ID", h("code", "", id)], ["Idempotency key", idempotency_key], ["Ordering key", ordering_key],
    ["Labels", labelChips(labels)],
  ]);
  const nobody = h("div", "card", empty("inbox", "Sent to no endpoint",
    "None of your endpoints asked for this event at the time. Replay, on an endpoint's page, can send it."));
  return [
    heading(event_type, ["Sent ", time(created_at)]),
    h("div", "columns", h("div", "stack", deliveries.length ? deliveries.map(deliveryCard) : nobody),
      h("div", "stack", payload, card("Details", null, about))),
  ];
}

/** @param {string} id */
export function messageScreen(id) {
  const payload = payloadCard(id);
  return [
    backLink(href("/messages"), "Messages"),
    region(() => get(`/messages/${id}`), (message) => show(message, payload),
      (/** @type {Message} */ { deliveries }) => deliveries.some((delivery) => delivery.status === "pending")
        ? QUICK : SLOW),
  ];
}
