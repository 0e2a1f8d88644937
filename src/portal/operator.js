// An operator's screens, which span all tenants.

import { here, hereWith, href } from "./address.js";
import { get, send, session } from "./api.js";
import { h } from "./dom.js";
import { DOT, NOTHING, duration, number, percent, plural, relative, shownUrl, successRate, time } from "./format.js";
import { ask, choiceField, filters, textField, timeField } from "./forms.js";
import { recoverAll, retractAll, tell } from "./operator-actions.js";
import { QUICK, list, region } from "./region.js";
import { badge, button, card, empty, facts, heading, link, notice, table, tabs } from "./widgets.js";

/** @import { AuditRow, Backlog, Circuit, DeadLetter, Destination, Finding, Overview } from "./types.js" */
/** @import { Tenant, Token, Usage, Worker } from "./types.js" */
/** @import { Column } from "./widgets.js" */

const NO_TENANT = "(no tenant)";

/** @param {{tenant: ?string}} row */
function tenantLink({ tenant }) {
  return link(href("/endpoints", { tenant }), tenant ?? NO_TENANT);
}

/** An origin of vector_publish has no page of its own. @param {Destination} destination */
function destinationLink({ endpoint_id, tenant, url, is_endpoint }) {
  const name = shownUrl(url ?? endpoint_id);
  return is_endpoint ? link(href(`/endpoints/${endpoint_id}`, { tenant }), name) : name;
}

/**
 * A column for each figure, by its label.
 * @param {Record<string, string>} keys @returns {Column<any>[]}
 */
function counts(keys) {
  return Object.entries(keys).map(([label, key]) => [label, (row) => number(row[key]), "figure"]);
}

/** The query of the address, as far as a route takes it. @param {string[]} names */
function asked(...names) {
  return Object.fromEntries(names.map((name) => [name, here().query.get(name)]));
}

/** A card that shows one of two lists. @param {string} first @param {string} second also in the address, as view */
function views(first, second) {
  const isSecond = here().query.get("view") === second;
  const to = (/** @type {?string} */ view) => hereWith({ view, before: null });
  return { isSecond, head: tabs("Lists", [[first, to(null), !isSecond], [second, to(second), isSecond]]) };
}

/** @param {Overview} totals */
function figures(totals) {
  const { pending, oldest_due_at, open_circuits, dead_letters } = totals;
  const age = oldest_due_at && h("span", "help", "Oldest due ", relative(oldest_due_at));
  return facts([
    ["Attempts", [number(totals.attempts), h("span", "help", `95% within ${duration(totals.p95_ms)}`)]],
    ["Success", percent(totals.success_rate)],
    ["Missed", number(totals.missed)],
    ["Backlog", [link(href("/backlog"), number(pending)), age]],
    ["Open circuits", link(href("/backlog", { view: "Open circuits" }), number(open_circuits))],
    ["Dead letters", link(href("/dead-letters"), number(dead_letters))],
  ], "figures");
}

/** @param {{data: Finding[]}} findings */
function faults({ data }) {
  const items = data.filter((finding) => !finding.ok).map((finding) => finding.item);
  return items.length > 0 &&
    notice("warn", "The doctor found something", `Look at: ${items.join(", ")}.`, link(href("/system"), "See why"));
}

/** @param {Usage & Partial<Tenant>} row */
function tenantCell(row) {
  const { name, rate_limit, status, last_error } = row;
  const notes = [name, rate_limit && `Limited to ${rate_limit} a second`, status !== "healthy" && last_error];
  return [tenantLink(row), h("p", "help", notes.filter(Boolean).join(DOT))];
}

export function overviewScreen() {
  /** @type {Column<Tenant>[]} */
  const worst = [
    ["Status", (t) => badge(t.status)],
    ...counts({ Missed: "missed", Waiting: "waiting", Attempts: "attempts" }),
    ["Success", (t) => successRate(t.attempts, t.failed_attempts), "figure"],
  ];
  const busiest = counts({ Messages: "messages", Deliveries: "deliveries", Failed: "failed", Attempts: "attempts" });
  const { isSecond, head } = views("Worst tenants", "Busiest");
  const query = isSecond ? asked("search", "days") : asked("search");
  const periods = [["", "24 hours"], ...["7", "30", "90"].map((days) => [days, `${days} days`])];
  return [
    heading("Overview", "All tenants over the last 24 hours.",
      !session.read_only && button("Retract messages", retractAll)),
    region(() => get("/doctor"), faults),
    region(() => get("/overview"), figures),
    head,
    h("div", "card",
      filters((given) => [textField("search", "Tenant or name", { ...given("search"), type: "search" }),
        ...isSecond ? [choiceField("days", "Period", periods, given("days"))] : []]),
      list(isSecond ? "/usage" : "/tenants", query, [["Tenant", tenantCell, "main"], ...isSecond ? busiest : worst],
        () => query.search ? empty("inbox", "No tenant matches", "Try a part of its name.")
          : empty("inbox", "No tenants yet", `A tenant appears once it has ${isSecond ? "traffic" : "an endpoint"}.`))),
  ];
}

export function backlogScreen() {
  /** @type {Column<Backlog>[]} */
  const backlog = [
    ["Destination", destinationLink, "main"],
    ["Tenant", tenantLink],
    ...counts({ Pending: "pending", Due: "due", Held: "held" }),
    ["Oldest due", (b) => relative(b.oldest_due_at), "figure"],
  ];
  /** @type {Column<Circuit>[]} */
  const circuits = [
    ["Destination", destinationLink, "main"],
    ["Tenant", tenantLink],
    ["State", (c) => badge(c.state)],
    ["Failures", (c) => number(c.failures), "figure"],
    ["Next probe", (c) => relative(c.retry_at), "figure"],
  ];
  const { isSecond, head } = views("Largest backlogs", "Open circuits");
  return [
    heading("Backlog", "What is waiting to be sent, and which receivers are down."),
    head,
    h("div", "card", isSecond
      ? list("/circuits", {}, circuits, () => empty("check", "No circuit is open", "No receiver is being held back."))
      : list("/backlog", {}, backlog, () => empty("check", "Nothing is waiting", "Every delivery has ended."))),
  ];
}

export function deadLettersScreen() {
  /** @param {DeadLetter} letter */
  const name = ({ is_webhook, message_id, tenant, event_type }) =>
    is_webhook ? link(href(`/messages/${message_id}`, { tenant }), event_type) : event_type ?? "One-off request";
  /** @type {Column<DeadLetter>[]} */
  const columns = [
    ["Event", (d) => [name(d), h("p", "help", shownUrl(d.destination ?? ""))], "main"],
    ["Tenant", tenantLink],
    ["Reason", (d) => d.failure_reason, "text"],
    ["Attempts", (d) => number(d.total_attempts), "figure"],
    ["Sent", (d) => time(d.created_at), "figure"],
  ];
  return [
    heading("Dead letters", "Deliveries that gave up, newest first.",
      !session.read_only && button("Recover", recoverAll, "primary")),
    h("div", "card",
      list("/dead-letters", {}, columns, () => empty("check", "No dead letters", "No delivery has given up."))),
  ];
}

/** @param {Worker[]} workers */
function workersMissing(workers) {
  const working = workers.filter((each) => each.wanted && !each.is_stalled);
  return !(working.length >= working[0]?.wanted) && h("div", { role: "alert" }, notice("bad",
    working.length ? `Only ${plural(working.length, "delivery worker")} at work` : "No delivery worker is at work",
    "Messages are kept, and wait. The doctor, below, may say why."));
}

export function systemScreen() {
  /** @type {Column<Finding>[]} */
  const findings = [
    ["Check", (f) => [h("strong", "", f.item), ": ", f.detail, h("p", "help", f.hint)], "main"],
    ["Result", (f) => (f.ok ? badge("ok", "OK") : badge("fault"))],
  ];
  /** @type {Column<Worker>[]} */
  const workers = [
    ["Worker", (w) => [`${w.kind} (${w.pid})`, h("p", "help", w.last_error)], "main"],
    ["State", (w) => badge(w.is_stalled ? "stalled" : w.state)],
    ["In flight", (w) => number(w.in_flight), "figure"],
    ["Heartbeat", (w) => relative(w.heartbeat_at), "figure"],
    ["Started", (w) => relative(w.started_at), "figure"],
  ];
  return [
    heading("System", "The workers, and all that can stop webhooks from going out."),
    card("Workers", null, region(() => get("/workers"), (/** @type {{data: Worker[]}} */ { data }) =>
      [workersMissing(data), data.length > 0 && table(workers, data)], () => 2 * QUICK)),
    card("Doctor", null, region(() => get("/doctor"), (/** @type {{data: Finding[]}} */ { data }) =>
      table(findings, data.toSorted((a, b) => Number(a.ok) - Number(b.ok))))),
  ];
}

/** @param {Record<string, string>} labels by name @param {(name: string) => import("./forms.js").Options} given */
function searchFields(labels, given) {
  return Object.entries(labels).map(([name, label]) => textField(name, label, { ...given(name), type: "search" }));
}

/** @param {Token} token */
function revokeButton({ id, tenant, actor }) {
  const whose = [["", "Only this token"], ...actor ? [["all", `All tokens of ${actor}`]] : []];
  return !session.read_only && button("Revoke", () => ask("Revoke access", "It ends at once.",
    [choiceField("which", "Which", whose)], "Revoke", async ({ which }) => {
      const { revoked } = await send("POST", "/revoke", { tenant, ...which ? { actor } : { token_id: id } });
      tell(revoked, `Revoked ${plural(revoked, "token")}.`);
    }, "danger"));
}

export function tokensScreen() {
  /** @type {Column<Token>[]} */
  const columns = [
    ["Actor", (t) => [t.actor ?? NOTHING, " ", t.read_only && badge("read only")], "main"],
    ["Tenant", (t) => (t.tenant ? tenantLink(t) : "All tenants")],
    ["Made", (t) => relative(t.created_at), "figure"],
    ["Expires", (t) => relative(t.expires_at), "figure"],
    ["Access", revokeButton, "figure"],
  ];
  return [
    heading("Tokens", "Who can open the portal now, newest first."),
    h("div", "card", filters((given) => searchFields({ tenant: "Tenant", actor: "Actor" }, given)),
      list("/tokens", asked("actor"), columns, () => empty("inbox", "No token matches", "Try fewer filters."))),
  ];
}

export function auditScreen() {
  /** @type {Column<AuditRow>[]} */
  const columns = [
    ["Action", (a) => [h("strong", "", a.action), " ", a.endpoint_id && destinationLink(a),
      Object.keys(a.details).length > 0 && h("code", "help", JSON.stringify(a.details))], "main"],
    ["Tenant", (a) => (a.tenant ? tenantLink(a) : NOTHING)],
    ["Actor", (a) => [a.actor ?? NOTHING, h("p", "help", `as ${a.role}`)], "text"],
    ["Time", (a) => time(a.at), "figure"],
  ];
  const labels = { tenant: "Tenant", action: "Action", actor: "Actor or role", endpoint: "Endpoint's URL or ID" };
  return [
    heading("Audit trail", "Who changed what or read a secret, newest first."),
    h("div", "card",
      filters((given) => [...searchFields(labels, given), timeField("since", "Since", given("since")),
        timeField("until", "Until", given("until"))]),
      list("/audit", asked("action", "actor", "endpoint", "since", "until"), columns,
        () => empty("inbox", "Nothing matches", "Try a part of an action, such as secret or pause."))),
  ];
}
