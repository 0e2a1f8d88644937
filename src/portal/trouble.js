// How an endpoint stands, and the one action that suits that.  Green means that nothing is missing.

import { send, session } from "./api.js";
import { h } from "./dom.js";
import { number, relative, time } from "./format.js";
import { actionButton, changed } from "./region.js";
import { badge, notice } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

/** The API counts no further. */
const MOST = { pending: 10_000, missed: 100_000 };

/** @type {Record<string, string>} */
const DISABLED_BECAUSE = {
  gone: "Your server answered 410 Gone.",
  manual: "It was switched off by hand.",
  unreachable: "Your server did not answer for a long time.",
};

/** @param {Endpoint} e @param {keyof typeof MOST} what */
export function count(e, what) {
  return number(e[what]) + (e[what] >= MOST[what] ? "+" : "");
}

/** @param {Endpoint} e */
const isFailing = (e) => e.circuit !== "closed" || (e.failing_since && (e.last_error || e.missed || e.pending));

/** @param {Endpoint} e */
const isUnheard = (e) => e.url === "poll" && Boolean(e.unavailable_since);

/** @param {Endpoint} e */
export const isSending = (e) => !isUnheard(e) &&
  e.enabled && !e.paused_until && !session.paused_until && (e.catching_up || (e.pending > 0 && !e.next_attempt_at));

/** @param {Endpoint} e */
export function statusBadge(e) {
  if (!e.enabled) return badge("disabled");
  if (e.paused_until || session.paused_until) return badge("paused");
  if (isUnheard(e)) return badge("degraded", "Not fetching");
  if (isFailing(e)) return badge("failing");
  if (e.missed) return badge("degraded", `${count(e, "missed")} missed`);
  if (e.retrying || (e.pending && e.next_attempt_at)) return badge("pending", "Retrying");
  if (e.pending) return badge(e.pending > 50 ? "pending" : "sending", `${count(e, "pending")} waiting`);
  return e.status === "failing" ? badge("degraded", "Recovered") : badge(e.status);
}

/** @param {Endpoint} e */
function lacking(e) {
  const messages = (/** @type {keyof typeof MOST} */ what) => `${count(e, what)} message${e[what] > 1 ? "s" : ""}`;
  return [
    ...(e.oldest_missed_at ? [`It has missed ${messages("missed")} since `, time(e.oldest_missed_at), ". "] : []),
    e.pending > 0 && `It has ${messages("pending")} waiting. `,
    ...(e.pending && e.next_attempt_at && !e.paused_until ? ["Next try ", relative(e.next_attempt_at), ". "] : []),
  ];
}

/** @param {string} until @param {?string} [reason] */
export function pauseText(until, reason) {
  const end = until === "infinity" ? [] : ["It ends on ", time(until), ". "];
  return [because(reason), "Messages wait, and none is lost. ", ...end];
}

/** @param {?string} [reason] */
export function because(reason) {
  return reason && `Their reason: \u201c${reason}\u201d. `;
}

/** The last press of the button, and the most that was left to send since. */
let asked = { id: "", at: "", most: 0 };

/** @param {Endpoint} e @param {string} label */
const catchUp = (e, label = "My server is fixed") => !session.read_only && actionButton(label, async () => {
  asked = { id: e.id, at: (await send("POST", `/endpoints/${e.id}/catch-up`)).asked_at, most: e.missed + e.pending };
  changed();
}, "primary");

/** @param {Endpoint} e */
function stopped(e) {
  const isOurs = (/** @type {?string} */ party) => party !== "provider" || session.operator;
  if (!e.enabled) {
    const cause = DISABLED_BECAUSE[e.disabled_reason ?? ""] ?? "It kept failing.";
    const byProvider = e.disabled_by === "provider";
    return notice("bad", byProvider ? "Your provider has disabled this endpoint" : "This endpoint is disabled",
      [byProvider ? because(e.disable_note) : `${cause} `, ...lacking(e),
        isOurs(e.disabled_by) ? "One press enables it and sends all of that." : "Ask them to enable it."],
      isOurs(e.disabled_by) && catchUp(e, e.disabled_by ? "Enable and catch up" : undefined));
  }
  const resume = () => send("POST", `/endpoints/${e.id}/resume`).then(() => "Resumed.");
  return e.paused_until &&
    notice("warn", e.paused_by === "provider" ? "Your provider has paused this endpoint" : "This endpoint is paused",
      [...pauseText(e.paused_until, e.pause_reason), ...lacking(e)],
      isOurs(e.paused_by) && !session.read_only && actionButton("Resume", resume));
}

/** @param {Endpoint} e */
function running(e) {
  const left = e.missed + e.pending;
  if (asked.id !== e.id) asked = { id: e.id, at: "", most: 0 };
  const stillFails = e.last_error && Date.parse(e.last_attempt_at ?? "") >= Date.parse(asked.at);
  if (isUnheard(e)) return notice("warn", "Nothing is fetching", [...lacking(e), "Start your listener."]);
  if (isFailing(e) && (stillFails || !asked.at || !isSending(e))) {
    return notice("bad", stillFails ? `Still failing: ${e.last_error}` : "Deliveries are failing",
      [stillFails ? "Asking has used up no retry. " : e.last_error && `The last attempt ended in: ${e.last_error}. `,
        ...lacking(e), !left && "Send a test to see whether it works again."], left > 0 && catchUp(e));
  }
  if (isSending(e) && (asked.at || e.catching_up)) {
    const max = asked.most = Math.max(asked.most, left, 1);
    return notice("warn", "Catching up", [...lacking(e), "You can leave this page.",
      h("progress", { max, value: max - left, "aria-label": "Sent" })]);
  }
  if (e.missed || e.retrying) {
    return notice("warn", "Some messages have not arrived", lacking(e), catchUp(e, "Send them now"));
  }
  if (asked.at && !left) {
    asked.at = "";
    changed("Caught up. Nothing is missing.");
  }
  return null;
}

/** @param {Endpoint} e */
export function trouble(e) {
  const shown = stopped(e) || (!session.paused_until && running(e));
  return shown && h("div", { role: "status", "data-key": "trouble" }, shown);
}
