// One message: its payload, and every attempt to deliver it.

import { hereWith, href, withQuery } from "./address.js";
import { Refusal, get, request, send, session } from "./api.js";
import { fill, h } from "./dom.js";
import { DOT, duration, indented, relative, shownUrl, time } from "./format.js";
import { labelChips } from "./labels.js";
import { retractButton } from "./operator-actions.js";
import { bodyOf } from "./preview.js";
import { NEVER, QUICK, SLOW, actionButton, region } from "./region.js";
import { backLink, badge, card, code, copyButton, empty, facts, heading, link, notice } from "./widgets.js";

/** @typedef {import("./types.js").Delivery} Delivery */
/** @typedef {import("./types.js").Message} Message */

/** @type {Record<string, string>} */
const HOLDS = {
  paused: "Held while the endpoint is paused.",
  tenant_paused: "Held while your provider has paused all deliveries.",
  circuit_open: "Held because the endpoint keeps failing.",
  retry_after: "Held because your server asked us to slow down.",
  not_polled: "Waiting for your listener to fetch it.",
  ordering: "Held until an earlier message with the same ordering key is delivered.",
  rate_limit: "Waiting its turn under the rate limit.",
  tenant_rate_limit: "Waiting its turn under the rate limit.",
};

/** When it goes out, or why it does not. @param {Pick<Delivery, "held_reason" | "next_attempt_at">} _ */
export function holdText({ held_reason, next_attempt_at }) {
  const isAhead = next_attempt_at && Date.parse(next_attempt_at) > Date.now() && !held_reason?.endsWith("paused");
  const held = held_reason && (HOLDS[held_reason] ?? "Held on our side for now. Nothing is lost.");
  return isAhead ? [held, " Next attempt ", relative(next_attempt_at), "."] : held ?? "Being sent now.";
}

/** @param {import("./types.js").Attempt} attempt @param {number} index */
function attemptRow({ attempt, attempted_at, duration_ms, success, status_code, error, response_body }, index) {
  const summary = h("summary", "",
    badge(success ? "succeeded" : "failed", String(status_code ?? (success ? "Acknowledged" : "No answer"))),
    h("span", "grow", `Attempt ${attempt}`),
    h("span", "muted", duration(duration_ms), DOT, time(attempted_at)));
  return h("details", { open: index === 0, "data-key": attempted_at }, summary, h("div", "padded",
    error && error !== `HTTP ${status_code}` && h("p", "", error),
    response_body ? code(response_body) : status_code && h("p", "muted", "The answer had no body.")));
}

/** @param {string} id */
async function retry(id) {
  if ((await send("POST", `/deliveries/${id}/retry`)).retried) return "Queued to be sent.";
  throw new Refusal({ message: "it was not queued", hint: "It may be on its way already." });
}

/** Loaded once it is unfolded. @param {string} message_id @param {string} endpoint_id */
function requestBody(message_id, endpoint_id) {
  const holder = h("div", "padded");
  const load = () => fill(holder, h("p", "help", "With the endpoint's present format."), region(
    () => send("POST", "/preview", { message_id, endpoint_id }),
    ({ data }) => (data.length ? bodyOf(data[0]) : "The payload is gone."), () => NEVER));
  return h("details", { "data-key": `body ${endpoint_id}`, ontoggle: () => holder.firstChild || load() },
    h("summary", "", "Request body"), holder);
}

/** @param {string} message @param {Delivery} delivery */
function deliveryCard(message, { id, endpoint_id, url, status, attempts, ...delivery }) {
  const again = delivery.can_retry && !session.read_only &&
    actionButton(status === "succeeded" ? "Send again" : "Retry", () => retry(id));
  const cause = delivery.last_error === "cancelled by hand" ? "your provider cancelled it" : delivery.last_error;
  const state = status === "pending" ? holdText(delivery)
    : (status === "cancelled" || !attempts.length) && `Not delivered: ${cause}.`;
  const element = card(link(href(`/endpoints/${endpoint_id}`), shownUrl(url)), [badge(status), again],
    state && h("p", "padded muted", state), attempts.map(attemptRow), requestBody(message, endpoint_id));
  element.dataset.key = id;
  return element;
}

/** @type {Record<string, string>} */
const PASSED_OVER = {
  added_later: "It was added later. Replay can send it.",
  event_type: "It does not ask for this event type.",
  labels: "Its labels do not match.",
  filter: "Its filter does not pass this payload.",
};

/** @param {string} id */
function passedOver(id) {
  const row = (/** @type {{id: string, url: string, reason: string}} */ e) => h("div", "option",
    h("div", "grow", link(href(`/endpoints/${e.id}`), shownUrl(e.url)),
      h("p", "help", PASSED_OVER[e.reason] ?? "It was not meant for this one, or its options have changed since.")));
  return region(() => get(`/messages/${id}/passed-over`, { max_rows: 200 }), ({ data, next }) =>
    data.length > 0 && card("Passed over by", next && "The newest 200", data.map(row)), () => NEVER);
}

/** @param {string} id */
function payloadCard(id) {
  const load = () => request("GET", withQuery(`/messages/${id}/payload`));
  const show = (/** @type {string} */ json) =>
    json === "null" ? empty("inbox", "No payload", "It was empty, or is no longer shown.") : code(indented(json));
  return card("Payload", copyButton(load), region(load, show, () => NEVER));
}

/** @param {Message} message @param {HTMLElement[]} parts that are loaded once */
function show({ id, event_type, created_at, idempotency_key, ordering_key, labels, deliveries, retracted_at },
  [payload, others]) {
  const about = facts([
    ["ID", h("code", "", id)], ["Idempotency key", idempotency_key], ["Ordering key", ordering_key],
    ["Labels", labelChips(labels)],
  ]);
  const nobody = h("div", "card", empty("inbox", "Sent to no endpoint", "None of yours asked for it at the time."));
  return [
    heading(event_type, ["Sent ", time(created_at)], retractButton(id)),
    retracted_at && notice("warn", "Your provider retracted this message", "It will not be sent again."),
    h("div", "columns",
      h("div", "stack", deliveries.length ? deliveries.map((each) => deliveryCard(id, each)) : nobody, others),
      h("div", "stack", payload, card("Details", null, about))),
  ];
}

/** @param {string} id */
export function messageScreen(id) {
  const parts = [payloadCard(id), passedOver(id)];
  return [
    backLink(hereWith({ days: null }, "/messages"), "Messages"),
    region(() => get(`/messages/${id}`), (message) => show(message, parts),
      (/** @type {Message} */ { deliveries }) => deliveries.some((delivery) => delivery.status === "pending")
        ? QUICK : SLOW),
  ];
}
