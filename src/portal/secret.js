// An endpoint's signing secret, beside code that verifies with it.

import { here, hereWith } from "./address.js";
import { get, send, session } from "./api.js";
import { fill, h } from "./dom.js";
import { relative, time } from "./format.js";
import { ask, choiceField } from "./forms.js";
import { actionButton, changed, region } from "./region.js";
import { snippets } from "./snippets.js";
import { button, card, code, copyButton, notice, tabs } from "./widgets.js";

/** @typedef {import("./types.js").Endpoint} Endpoint */

const MASK = "\u2022".repeat(28);
const GRACES = [["24 hours", "For 24 hours"], ["1 hour", "For 1 hour"], ["7 days", "For 7 days"], ["0", "Not at all"]];

/** @param {string} id @param {(secret: string) => void} show */
function rotate(id, show) {
  ask("Rotate the secret", "The old secret signs too for a while, so that you have time to switch. Earlier ones keep " +
    "their deadlines, unless you choose Not at all, which ends them all now.",
    [choiceField("grace", "Keep the old secret working", GRACES)], "Rotate secret", async (values) => {
      show((await send("POST", `/endpoints/${id}/secret/rotate`, values)).secret);
      changed("The secret was rotated.");
    });
}

/** @param {Endpoint} endpoint */
function secretBox({ id }) {
  const value = h("code", { class: "secret", "aria-live": "polite" }, MASK);
  const load = async () => (await get(`/endpoints/${id}/secret`)).secret;
  const show = (/** @type {string} */ text) => {
    fill(value, text);
    fill(reveal, text === MASK ? "Reveal" : "Hide");
  };
  const reveal = actionButton("Reveal", async () => show(value.textContent === MASK ? await load() : MASK));
  return h("div", "row", value, reveal, copyButton(load), button("Rotate", () => rotate(id, show)));
}

/** @param {Endpoint} endpoint */
function verifyCard(endpoint) {
  const all = snippets(endpoint);
  const [chosen, text] = all.find(([language]) => language === here().query.get("language")) ?? all[0];
  const languages = tabs("Language",
    all.map(([language]) => [language, hereWith({ language }), language === chosen]), "segments");
  return card("Verify a request", [languages, copyButton(() => text, "Copy code")], code(text));
}

/** @param {Endpoint} endpoint */
function deadline({ previous_secret_until: until }) {
  return until && notice("warn", ["The previous secret stops working ", relative(until)],
    ["Switch your server to this one before ", time(until), "."]);
}

/** @param {Endpoint} endpoint @param {() => Promise<Endpoint>} load */
export function secretOptions(endpoint, load) {
  const advice = endpoint.signing === "hmac" ? "Keep this secret on your server." : "This is the public key.";
  return [
    region(load, deadline),
    card("Signing secret", null, h("div", "padded",
      h("p", "muted", `Every request is signed, so that you can tell that it came from us. ${advice}`),
      session.read_only ? h("p", "", "A read-only link cannot show the secret.") : secretBox(endpoint))),
    verifyCard(endpoint),
  ];
}
