// The log of messages, with its filters.

import { here, href } from "./address.js";
import { get } from "./api.js";
import { h } from "./dom.js";
import { NOTHING, capitalised, time, withoutScheme } from "./format.js";
import { choiceField, filters, textField, timeField } from "./forms.js";
import { labelChips, labelsFilter } from "./labels.js";
import { QUICK, SLOW, region } from "./region.js";
import { badge, empty, heading, link, paged, table } from "./widgets.js";

/** @typedef {import("./types.js").LogEntry} LogEntry */
/** @typedef {import("./types.js").Page<LogEntry>} Page */

const FILTERS = ["search", "status", "event_type", "endpoint_id", "labels", "since", "until"];
const STATUSES = ["succeeded", "failed", "pending", "cancelled", "unmatched"];

/** @type {import("./widgets.js").Column<LogEntry>[]} */
const COLUMNS = [
  ["Event", (m) => [link(href(`/messages/${m.message_id}`), m.event_type), " ",
    ...labelChips(m.labels)?.slice(0, 3) ?? [], h("code", "preview", m.preview)], "main"],
  ["Status", (m) => badge(m.status)],
  ["Delivered", (m) => (m.deliveries ? `${m.succeeded} of ${m.deliveries}` : NOTHING), "figure"],
  ["Sent", (m) => time(m.created_at), "figure"],
];

/** @param {Page} page */
function pace({ data }) {
  return data.some((message) => message.status === "pending") ? 3 * QUICK : SLOW;
}

function noMessages() {
  return empty("inbox", "No messages yet", "Events appear here as they happen. Send a test to see the first.");
}

/** @param {string} endpoint_id */
export function latestMessages(endpoint_id) {
  const quiet = () => empty("inbox", "No recent messages", "Send a test, or choose View all to look further back.");
  return region(() => get("/messages", { endpoint_id, max_rows: 8 }),
    (/** @type {Page} */ { data }) => (data.length ? table(COLUMNS, data) : quiet()), pace);
}

/** Its choices come later; the one in the address is there from the start. @param {?string} [value] */
function endpointFilter(value) {
  const field = choiceField("endpoint_id", "Endpoint", [["", "All"], ...(value ? [[value]] : [])], { value });
  const select = /** @type {HTMLSelectElement} */ (field.element.querySelector("select"));
  get("/endpoints").then((/** @type {{data: import("./types.js").Endpoint[]}} */ { data }) => {
    for (const { id, url } of data) {
      const option = id === value ? select.options[1] : select.appendChild(h("option", { value: id }));
      option.text = withoutScheme(url);
    }
  }, () => null);
  return field;
}

/** @param {Page} page @param {boolean} isFiltered */
function show({ data, next, searched_to }, isFiltered) {
  const reach = searched_to ? ["Searched back to ", time(searched_to), ". Choose Older to go on."] : null;
  const none = isFiltered ? empty("inbox", "No message matches", "Try fewer filters.") : noMessages();
  return paged(data.length ? table(COLUMNS, data) : none, next, reach);
}

export function messagesScreen() {
  const query = Object.fromEntries([...FILTERS, "before"].map((name) => [name, here().query.get(name)]));
  const isFiltered = Object.values(query).some(Boolean);
  const form = filters((given) => [
    textField("search", "Search", { ...given("search"), type: "search", placeholder: "An ID, or text in the payload" }),
    choiceField("status", "Status", [["", "All"], ...STATUSES.map((s) => [s, capitalised(s)])], given("status")),
    textField("event_type", "Event type", { ...given("event_type"), placeholder: "invoice.*" }),
    endpointFilter(query.endpoint_id),
    labelsFilter(query.labels),
    timeField("since", "Since", given("since")),
    timeField("until", "Until", given("until")),
  ]);
  return [
    heading("Messages", "Every event that was sent to you, newest first.",
      isFiltered && link(href("/messages"), "Clear filters")),
    h("div", "card", form, region(() => get("/messages", query), (page) => show(page, isFiltered), pace)),
  ];
}
