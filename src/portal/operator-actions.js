// What an operator does: to one tenant, to one message, or to all that a count has found.

import { href } from "./address.js";
import { send, session } from "./api.js";
import { h } from "./dom.js";
import { number, plural } from "./format.js";
import { ask, save, textField, timeField } from "./forms.js";
import { countFirst, windowFields } from "./recovery.js";
import { actionButton, changed } from "./region.js";
import { button, link, notice, toast } from "./widgets.js";

const RETRACTING = "What is pending is cancelled, and nothing sends it again. This cannot be undone.";

/** @param {string} name @param {?string} [value] */
function reasonField(name, value) {
  return textField(name, "Reason", { value, help: "The customer sees this." });
}

/** @param {import("./types.js").Session} now */
export function tenantControls({ operator, read_only, tenant, paused_until, rate_limit, limit_reason }) {
  const pause = () => ask(`Pause ${tenant}`, "Its messages are kept, and use no attempts.",
    [reasonField("reason"), timeField("until", "Until", { help: "Leave it empty to resume by hand." })], "Pause",
    (values) => send("POST", "/pause", values).then(() => changed("Paused.")));
  const limit = () => ask(`Limit ${tenant}`, "Messages over the limit wait their turn.", [
    textField("rate_limit", "Requests a second", { value: rate_limit?.toString(), placeholder: "No limit" }),
    reasonField("limit_reason", limit_reason),
  ], "Save", (_, edits) => save("PATCH", "/tenant", edits));
  const toggle = paused_until ? actionButton("Resume tenant", () => send("POST", "/resume").then(() => "Resumed."))
    : button("Pause tenant", pause);
  // The focus goes by name, and so stays on it when it changes.
  toggle.name = "pause";
  return operator && tenant && h("div", "heading", h("p", "muted", "Tenant ", h("code", "", tenant)),
    h("div", "row", link(href("/tokens"), "Tokens"), link(href("/audit"), "Audit"),
      !read_only && [button("Limit tenant", limit), toggle]));
}

/** @param {number} count @param {string} news */
export function tell(count, news) {
  changed();
  toast(count ? news : "Nothing was left to do.", count ? "good" : "plain");
}

/** @param {string} message_id */
export function retractButton(message_id) {
  const retract = async () => tell((await send("POST", "/retract", { message_id })).retracted, "Retracted.");
  return session.operator && !session.read_only &&
    button("Retract", () => ask("Retract this message", RETRACTING, [], "Retract", retract, "danger"));
}

/** @param {import("./types.js").Count} count */
function whose({ tenants, tenant_count, disabled, truncated }) {
  const names = tenants.map(({ tenant, name, count }) =>
    `${name ? `${name} (${tenant})` : tenant ?? "no tenant"}: ${number(count)}`);
  if (tenant_count > names.length) names.push(`and ${plural(tenant_count - names.length, "more tenant")}`);
  return [`${names.join("; ")}. Nothing has been done yet.`,
    disabled ? ` ${number(disabled)} for disabled endpoints will not be sent.` : "",
    truncated && " There are more: afterwards, do this again."];
}

/**
 * @param {string} title @param {string} text @param {string} path @param {string} label of the second step
 * @param {(count: number) => string} amount @param {string} news
 */
function countAcrossTenants(title, text, path, label, amount, news) {
  const fields = [
    ...windowFields(),
    textField("tenant", "Tenant", { value: session.tenant, placeholder: "All tenants" }),
    textField("event_type", "Event type", { placeholder: "All types" }),
  ];
  // What cannot be undone gets no window by default.
  if (path === "/retract") fields[0] = timeField("since", "Since");
  const toBody = (/** @type {Record<string, any>} */ values) => ({ ...values, tenant: values.tenant ?? undefined });
  countFirst(title, text, path, fields, toBody, (/** @type {import("./types.js").Count} */ count, act) =>
    count.matched ? notice("warn", `${amount(count.matched)} found`, whose(count),
      count.matched !== count.disabled && actionButton(label, async () => {
        const { requeued, retracted = requeued } = await act({ as_of: count.as_of });
        tell(retracted, `${news} ${amount(retracted)}.`);
      }, "primary")) : notice("plain", "Nothing was found", "Try an earlier time if you expected some."));
}

export function recoverAll() {
  countAcrossTenants("Recover dead letters", "Give failed deliveries a fresh set of attempts.", "/recover", "Send now",
    (count) => plural(count, "delivery", "deliveries"), "Sending");
}

export function retractAll() {
  countAcrossTenants("Retract messages", RETRACTING, "/retract", "Retract now", (count) => plural(count, "message"),
    "Retracted");
}
