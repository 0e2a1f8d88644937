// One endpoint: its state with the one action that suits it, then its overview, secret or advanced options.

import { href } from "./address.js";
import { advancedOptions } from "./advanced.js";
import { eventTypes, get, send, session } from "./api.js";
import { chartCard } from "./chart.js";
import { h, icon } from "./dom.js";
import { editEndpoint, unknownTypes } from "./endpoint-form.js";
import { capitalised, relative, shownUrl, time } from "./format.js";
import { ask, timeField } from "./forms.js";
import { listenCard } from "./listen.js";
import { latestMessages } from "./messages.js";
import { recover, replay } from "./recovery.js";
import { labelChips } from "./labels.js";
import { NEVER, QUICK, SLOW, changed, region } from "./region.js";
import { secretOptions } from "./secret.js";
import { sendTest } from "./test-event.js";
import { count, isSending, statusBadge, trouble } from "./trouble.js";
import { backLink, button, card, facts, heading, link, notice, tabs, toast } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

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
    button([icon("send"), "Send test"], () => sendTest(endpoint)),
  ];
  const subtitle = [statusBadge(endpoint), " ", endpoint.description];
  return heading(shownUrl(endpoint.url), subtitle, ...actions);
}

/** @param {Endpoint} endpoint */
function details(endpoint) {
  return facts([
    ["URL", endpoint.url],
    ["Login", endpoint.credentials && "The URL has a user name and password"],
    ["Events", endpoint.event_types?.map((type) => h("code", "chip", type)) ?? "All events"],
    ["Labels", labelChips(endpoint.labels)],
    ["Filter", endpoint.filter && h("code", "", endpoint.filter)],
    ["Waiting", count(endpoint, "pending")],
    ["Missed", count(endpoint, "missed")],
    ["Last attempt", relative(endpoint.last_attempt_at)],
    ["Rate limit", endpoint.rate_limit && `${endpoint.rate_limit} a second, set by your provider`],
    ["Added", time(endpoint.created_at)],
    ["ID", h("code", "", endpoint.id)],
  ]);
}

/** @param {Endpoint} endpoint */
const pace = (endpoint) => (isSending(endpoint) ? QUICK : SLOW);

/** @param {string} id @param {() => Promise<Endpoint>} load */
function overview(id, load) {
  const actions = [
    !session.read_only && button("Recover", () => recover(id)),
    !session.read_only && button("Replay", () => replay(id)),
    link(href("/messages", { endpoint_id: id }), "View all"),
  ];
  return [
    region(load, listenCard, () => NEVER),
    h("div", "columns", chartCard(id), card("Details", null, region(load, details, pace))),
    card("Latest messages", actions, latestMessages(id)),
  ];
}

/** @param {string} id @param {string} [tab] */
export function endpointScreen(id, tab = "") {
  /** Regions that ask at the same time share one request. @type {?Promise<Endpoint>} */
  let loading = null;
  const load = () => (loading ??= get(`/endpoints/${id}`).finally(() => (loading = null)));

  const catalogue = eventTypes().catch(() => []);
  const top = region(async () => {
    const endpoint = await load();
    return { endpoint, unknown: unknownTypes(endpoint.event_types, await catalogue) };
  }, ({ endpoint, unknown }) => [summary(endpoint), trouble(endpoint),
    unknown && notice("warn", "Some events may never come", `${capitalised(unknown)}.`)],
  ({ endpoint }) => pace(endpoint));

  const sections = [["Overview", ""], ["Signing secret", "/secret"], ["Advanced", "/advanced"]];
  return [
    backLink(href("/endpoints"), "Endpoints"),
    top,
    tabs("Endpoint", sections.map(([label, path]) => [label, href(`/endpoints/${id}${path}`), path === tab])),
    ...(tab === "/secret" ? [region(load, (endpoint) => secretOptions(endpoint, load), () => NEVER)]
      : tab ? [region(load, advancedOptions)] : overview(id, load)),
  ];
}
