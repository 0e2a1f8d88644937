// A customer's first screen: their endpoints, and how each is doing.

import { href } from "./address.js";
import { session } from "./api.js";
import { chartCard } from "./chart.js";
import { h, icon } from "./dom.js";
import { addEndpoint, addPollingEndpoint } from "./endpoint-form.js";
import { DOT, plural, relative, shownUrl, successRate } from "./format.js";
import { QUICK, SLOW, list } from "./region.js";
import { count, isSending, statusBadge } from "./trouble.js";
import { button, empty, heading, link } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

/** @param {Endpoint} endpoint */
function name({ id, url, description, event_types }) {
  const events = event_types ? plural(event_types.length, "event type") : "All events";
  return [link(href(`/endpoints/${id}`), shownUrl(url)), h("p", "help", description && description + DOT, events)];
}

export function endpointsScreen() {
  const add = (/** @type {string} */ label) =>
    !session.read_only && button([icon("plus"), label], addEndpoint, "primary");
  /** @type {import("./widgets.js").Column<Endpoint>[]} */
  const columns = [
    ["Endpoint", name, "main"],
    ["Status", statusBadge],
    ["Success", (endpoint) => successRate(endpoint.attempts, endpoint.failed_attempts), "figure"],
    ["Waiting", (endpoint) => count(endpoint, "pending"), "figure"],
    ["Missed", (endpoint) => count(endpoint, "missed"), "figure"],
    ["Last attempt", (endpoint) => relative(endpoint.last_attempt_at), "figure"],
  ];
  return [
    heading("Endpoints", "The URLs that your events are sent to.",
      !session.read_only && button("No public URL?", addPollingEndpoint), add("Add endpoint")),
    h("div", "card", list("/endpoints", {}, columns, () => empty("bolt", "No endpoints yet",
      "Add a URL of yours, and each event is sent to it as a signed request.", add("Add your first endpoint")),
    ({ data }) => (data.some(isSending) ? 3 * QUICK : SLOW))),
    chartCard(),
  ];
}
