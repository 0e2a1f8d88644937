// One endpoint: its state with the one action that suits it, then its overview, secret or advanced options.

import { href } from "./address.js";
import { advancedOptions } from "./advanced.js";
import { get, send, session } from "./api.js";
import { chartCard } from "./chart.js";
import { h, icon } from "./dom.js";
import { editEndpoint } from "./endpoint-form.js";
import { statusBadge, waiting } from "./endpoints.js";
import { relative, shownUrl, time } from "./format.js";
import { ask, timeField } from "./forms.js";
import { latestMessages } from "./messages.js";
import { recover, replay } from "./recovery.js";
import { labelChips } from "./labels.js";
import { QUICK, SLOW, actionButton, changed, region } from "./region.js";
import { secretOptions } from "./secret.js";
import { sendTest } from "./test-event.js";
import { backLink, button, card, facts, heading, link, notice, tabs, toast } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

/** @type {Record<string, string>} */
const DISABLED_BECAUSE = {
  gone: "Your server answered 410 Gone.",
  manual: "It was switched off by hand.",
  unreachable: "Your server did not answer for a long time.",
};

/** @param {Endpoint} endpoint */
function trouble(endpoint) {
  /** @param {string} label @param {string} action @param {(answer: any) => string} news */
  const remedy = (label, action, news) => !session.read_only &&
    actionButton(label, () => send("POST", `/endpoints/${endpoint.id}/${action}`).then(news));

  if (!endpoint.enabled) {
    const cause = DISABLED_BECAUSE[endpoint.disabled_reason ?? ""] ?? "It kept failing.";
    return notice("bad", "This endpoint is disabled", `${cause} Enable it, then recover what it has missed.`,
      remedy("Enable", "enable", () => "Enabled. Use Recover to send what it has missed."));
  }
  if (endpoint.paused_until) {
    const until = endpoint.paused_until === "infinity" ? ["you resume it"] : [time(endpoint.paused_until)];
    return notice("warn", "This endpoint is paused", ["Messages wait, and none is lost, until ", ...until, "."],
      remedy("Resume", "resume", () => "Resumed."));
  }
  if (endpoint.circuit === "closed" && !(endpoint.pending && endpoint.last_error)) return null;
  return notice("bad", "Deliveries are failing",
    [endpoint.last_error && `The last attempt ended in: ${endpoint.last_error}. `,
      "Messages are kept and tried again. Once your server works, have them sent at once."],
    remedy("My server is fixed", "retry-now", () => "Sending all that was waiting."));
}

/** @param {Endpoint} endpoint */
function pause({ id }) {
  const until = timeField("until", "Until", { help: "Leave it empty to pause until you resume." });
  ask("Pause this endpoint", "Messages wait, and use up no retries.", [until], "Pause",
    (values) => send("POST", `/endpoints/${id}/pause`, values).then(() => changed("Paused.")));
}

/** @param {Endpoint} endpoint */
function remove({ id, url }) {
  const text = `Nothing more is sent to ${url}, and messages that wait for it are cancelled. This cannot be undone.`;
  ask("Delete this endpoint?", text, [], "Delete endpoint", async () => {
    await send("DELETE", `/endpoints/${id}`);
    location.assign(href("/endpoints"));
    toast("Endpoint deleted.");
  }, "danger");
}

/** @param {Endpoint} endpoint */
function summary(endpoint) {
  const actions = session.read_only ? [] : [
    button("Edit", () => editEndpoint(endpoint)),
    endpoint.enabled && !endpoint.paused_until && button("Pause", () => pause(endpoint)),
    button("Delete", () => remove(endpoint)),
    button([icon("send"), "Send test"], () => sendTest(endpoint), "primary"),
  ];
  const subtitle = [statusBadge(endpoint), " ", endpoint.description];
  return [heading(shownUrl(endpoint.url), subtitle, ...actions), trouble(endpoint)];
}

/** @param {Endpoint} endpoint */
function details(endpoint) {
  return facts([
    ["URL", endpoint.url],
    ["Events", endpoint.event_types?.map((type) => h("code", "chip", type)) ?? "All events"],
    ["Labels", labelChips(endpoint.labels)],
    ["Waiting", waiting(endpoint)],
    ["Last attempt", relative(endpoint.last_attempt_at)],
    ["Rate limit", endpoint.rate_limit && `${endpoint.rate_limit} a second`],
    ["Added", time(endpoint.created_at)],
    ["ID", h("code", "", endpoint.id)],
  ]);
}

/** @param {Endpoint} endpoint */
function pace({ pending, enabled, paused_until }) {
  return pending > 0 && enabled && !paused_until ? QUICK : SLOW;
}

/** @param {string} id @param {() => Promise<Endpoint>} load */
function overview(id, load) {
  const actions = [
    !session.read_only && button("Recover", () => recover(id)),
    !session.read_only && button("Replay", () => replay(id)),
    link(href("/messages", { endpoint_id: id }), "View all"),
  ];
  return [
    h("div", "columns", chartCard(id), card("Details", null, region(load, details, pace))),
    card("Latest messages", actions, latestMessages(id)),
  ];
}

/** @param {string} id @param {string} [tab] */
export function endpointScreen(id, tab = "") {
  /** Regions that ask at the same time share one request. @type {?Promise<Endpoint>} */
  let loading = null;
  const load = () => (loading ??= get(`/endpoints/${id}`).finally(() => (loading = null)));

  const sections = [["Overview", ""], ["Signing secret", "/secret"], ["Advanced", "/advanced"]];
  return [
    backLink(href("/endpoints"), "Endpoints"),
    region(load, summary, pace),
    tabs("Endpoint", sections.map(([label, path]) => [label, href(`/endpoints/${id}${path}`), path === tab])),
    ...(tab === "/secret" ? [region(load, secretOptions, () => Infinity)]
      : tab ? [region(load, advancedOptions)] : overview(id, load)),
  ];
}
