// The command that brings an endpoint's events to a machine with no public URL.

import { get, session } from "./api.js";
import { fill, h } from "./dom.js";
import { textField } from "./forms.js";
import { actionButton } from "./region.js";
import { card, code, copyButton } from "./widgets.js";

/** @param {unknown} word */
const quoted = (word) => `'${String(word).replaceAll("'", "'\\''")}'`;

/** @param {import("./types.js").Endpoint} endpoint */
export function listenCard({ id, url, signing }) {
  if (url !== "poll" || session.read_only) return null;
  const title = "Receive on your own machine";
  if (signing !== "hmac") return card(title, null, h("p", "padded", "This needs an endpoint with an HMAC secret."));

  const target = textField("local", "Forward to", { value: "http://localhost:3000/webhooks" });
  const ours = (/** @type {string} */ path) => quoted(new URL(path, import.meta.url));
  const command = (/** @type {string} */ secret) => `curl -fsSO ${ours("listen.mjs")} &&
WEBHOOK_SECRET=${quoted(secret)} node listen.mjs \\
  ${ours(`api/endpoints/${id}/poll`)} ${quoted(target.read() ?? "")}`;
  const load = async () => (await get(`/endpoints/${id}/secret`)).secret;

  let shown = "whsec_...";
  const text = code(command(shown));
  target.element.addEventListener("input", () => fill(text, command(shown)));
  const reveal = actionButton("Show the secret", async () => void fill(text, command((shown = await load()))));
  return card(title, [reveal, copyButton(async () => command(await load()), "Copy command")],
    h("div", "padded", h("p", "muted", "Paste this into a terminal that has Node.js 20 or later, then send a test."),
      target.element), text);
}
