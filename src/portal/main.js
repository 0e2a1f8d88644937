// Finds the screen for the address, and puts the header above it.

import { here, href } from "./address.js";
import { get, session } from "./api.js";
import { applyTheme, brand, brandMark, loadBrand, themeButton } from "./brand.js";
import { catalogueScreen } from "./catalogue.js";
import { fill, h, landmark } from "./dom.js";
import { endpointScreen } from "./endpoint.js";
import { endpointsScreen } from "./endpoints.js";
import { goTo, keepingFocus } from "./focus.js";
import { messageScreen } from "./message.js";
import { messagesScreen } from "./messages.js";
import { tenantControls } from "./operator-actions.js";
import * as operator from "./operator.js";
import { region } from "./region.js";
import { because, pauseText } from "./trouble.js";
import { begin, keepPlace, leave, remember, remembered, takeLink, takePlace } from "./visit.js";
import { backLink, badge, button, empty, explain, link, notice, tabs } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {(id: string, tab?: string) => Content} ScreenOfOne */
/** @typedef {{path: string, title: string, list: () => Content, one?: ScreenOfOne}} Section */

/** @type {Section[]} */
const CUSTOMER = [
  { path: "/endpoints", title: "Endpoints", list: endpointsScreen, one: endpointScreen },
  { path: "/messages", title: "Messages", list: messagesScreen, one: messageScreen },
  { path: "/event-types", title: "Event types", list: catalogueScreen },
];

/** @type {Section[]} */
const OPERATOR = [
  { path: "/overview", title: "Overview", list: operator.overviewScreen },
  { path: "/backlog", title: "Backlog", list: operator.backlogScreen },
  { path: "/dead-letters", title: "Dead letters", list: operator.deadLettersScreen },
  { path: "/system", title: "System", list: operator.systemScreen },
  { path: "/tokens", title: "Tokens", list: operator.tokensScreen },
  { path: "/audit", title: "Audit", list: operator.auditScreen },
];

const ADDRESS = /^(\/[a-z-]+)(?:\/([0-9a-f-]{36})(\/secret|\/advanced)?)?\/?$/;

let shownPath = "";
let sessionKey = "";
let turn = 0;

/** @param {Content} [who] @param {Content} [navigation] */
function showHeader(who, navigation) {
  fill(landmark("header"), h("div", "bar", brandMark(), h("span", "who", who), themeButton()), navigation);
}

/** A screen that has only something to say. @param {Parameters<typeof empty>} words */
function alone(...words) {
  return h("div", "card alone", h("h1", "hidden", words[1]), empty(...words));
}

/** Takes away all that a token has shown. */
function clear() {
  turn++;
  sessionKey = shownPath = "";
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();
  fill(landmark("main"));
  fill(landmark("toasts"));
  showHeader();
}

function showSignedOut() {
  clear();
  keepPlace();
  const url = brand.help_url?.replace("{page}", encodeURIComponent(here().path));
  const onward = url && h("a", { class: "button primary", href: url, target: "_top" }, "Continue");
  const how = window === parent ? "Open this page again from your account." : "Reload the page.";
  fill(landmark("main"), alone("clock", remembered("token") ? "This link has expired" : "Sign in to continue",
    `${url ? "" : how} Your webhooks are not affected.`, onward));
  landmark("main").focus();
}

/** What holds for all of a customer's endpoints. @param {import("./types.js").Session} now */
function accountNotice(now) {
  Object.assign(session, now);
  return [
    tenantControls(now),
    now.paused_until && notice("warn", "Your provider has paused all deliveries",
      pauseText(now.paused_until, now.pause_reason)),
    now.rate_limit && notice("plain", `Your provider limits deliveries to ${now.rate_limit} a second`,
      [because(now.limit_reason), "Messages wait their turn, and none is lost."]),
  ];
}

/** @param {Section[]} sections @param {Section} [current] */
function showNavigation(sections, current) {
  const isCustomerView = sections === CUSTOMER;
  const query = isCustomerView ? {} : { tenant: null };
  const who = [
    session.operator && isCustomerView && backLink(href("/overview", { tenant: null }), "All tenants"),
    h("span", "name", isCustomerView ? session.name ?? session.tenant : "Operator"),
    session.read_only && badge("read only"),
  ];
  showHeader(who, tabs("Main", sections.map((each) => [each.title, href(each.path, query), each === current])));
}

function showScreen() {
  const home = session.operator ? OPERATOR : CUSTOMER;
  const [, path, id, tab] = ADDRESS.exec(here().path === "/" ? home[0].path : here().path) ?? [];
  const section = [...CUSTOMER, ...home].find((each) => each.path === path);
  const screen = id ? section?.one?.(id, tab) : section?.list();
  const sections = section && CUSTOMER.includes(section) ? CUSTOMER : home;
  // The screen tells of a failure.
  const account = sections === CUSTOMER && region(() => get("/session").catch(() => session), accountNotice);

  showNavigation(sections, section);
  document.title = section ? `${section.title} \u2013 ${brand.name}` : brand.name;
  const main = landmark("main");
  keepingFocus(main, () => fill(main, account && Object.assign(account, { className: "region account" }),
    screen ?? alone("alert", "There is no such page", "The address may be mistyped.", link("#/", "Go to the start"))));
  if (shownPath && shownPath !== `${path}/${id}`) {
    scrollTo(0, 0);
    // Back in a list, the row that was opened has the focus.
    goTo({ key: shownPath.startsWith(`${path}/`) && !id ? shownPath.slice(path.length + 1) : "", tag: "A" }, main);
  }
  shownPath = `${path}/${id}`;
}

async function navigate() {
  if (takeLink()) clear();
  const mine = ++turn;
  applyTheme();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!remembered("token")) return showSignedOut();
  const key = JSON.stringify([remembered("token"), here().query.get("tenant")]);
  try {
    const answer = key === sessionKey ? session : await get("/session");
    if (mine !== turn) return;
    Object.assign(session, answer);
    sessionKey = key;
    const tenant = here().query.get("tenant");
    takePlace(session.operator ? "" : session.tenant ?? "");
    if (tenant === here().query.get("tenant")) showScreen();
    else navigate();
  } catch (error) {
    if (mine !== turn) return;
    showHeader();
    fill(landmark("main"), alone("alert", ...explain(error), button("Try again", navigate)));
  }
}

begin();
applyTheme();
await loadBrand();
addEventListener("expired", showSignedOut);
addEventListener("hashchange", navigate);
// The browser may keep this page alive, and show it again on Back.
addEventListener("pagehide", () => (leave(), clear()));
addEventListener("pageshow", (event) => event.persisted && (remember("token", null), navigate()));
navigate();
