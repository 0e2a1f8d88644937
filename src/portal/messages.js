// The log of messages, with its filters.

import { here, hereWith, href } from "./address.js";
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
/** Without a start, a search reads only a day at a time. */
const EVER = "1970-01-01";
const STATUSES = ["succeeded", "failed", "pending", "cancelled", "unmatched"];

/** @type {import("./widgets.js").Column<LogEntry>[]} */
const COLUMNS = [
  ["Event", (m) => [link(hereWith({}, `/messages/${m.message_id}`), m.event_type), " ",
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
  const quiet = () => empty("inbox", "No recent messages", "Send a test to see one here.");
  return region(() => get("/messages", { endpoint_id, max_rows: 8, since: EVER }),
    (/** @type {Page} */ { data }) => (data.length ? table(COLUMNS, data) : quiet()), pace);
}

/** Its choices come later; the one in the address is there from the start. @param {?string} [value] */
function endpointFilter(value) {
  const field = choiceField("endpoint_id", "Endpoint", [["", "All"], ...(value ? [[value]] : [])], { value });
  const select = /** @type {HTMLSelectElement} */ (field.element.querySelector("select"));
  get("/endpoints", { max_rows: 200 }).then((/** @type {{data: import("./types.js").Endpoint[]}} */ { data }) => {
    for (const { id, url } of data) {
      const option = id === value ? select.options[1] : select.appendChild(h("option", { value: id }));
      option.text = withoutScheme(url);
    }
  }, () => null);
  return field;
}

/** One request reads only so much, so this goes on until something matches. @param {Record<string, ?string>} query */
function search(query) {
  const ask = (/** @type {?string} */ before) => get("/messages", { ...query, since: query.since ?? EVER, before });
  let [before, isSettled] = [query.before, false];
  return async () => {
    const page = await ask(before);
    if (isSettled && before !== query.before) page.data.unshift(...(await ask(query.before)).data);
    isSettled = page.data.length > 0 || !page.next;
    if (!isSettled) before = page.next;
    return page;
  };
}

/** @param {Page} page @param {boolean} isFiltered */
function show({ data, next, searched_to }, isFiltered) {
  const reach = searched_to ? ["Searched back to ", time(searched_to), "."] : null;
  if (data.length) return paged(table(COLUMNS, data), next, reach);
  if (next) return h("div", { role: "status" }, empty("clock", "Still searching", reach));
  return paged(isFiltered ? empty("inbox", "No message matches", "Try fewer filters.") : noMessages());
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
    h("div", "card", form, region(search(query), (page) => show(page, isFiltered),
      (page) => (page.next && !page.data.length ? 1 : pace(page)))),
  ];
}
