// Sending a test or an example, and showing the answer as soon as it comes.

import { href } from "./address.js";
import { eventTypes, get, send } from "./api.js";
import { fill, h } from "./dom.js";
import { duration } from "./format.js";
import { choiceField, dialog, form } from "./forms.js";
import { holdText } from "./message.js";
import { passCount } from "./preview.js";
import { NEVER, QUICK, changed, region } from "./region.js";
import { button, code, link, notice } from "./widgets.js";

/** @typedef {import("./types.js").Message} Message */

/** @param {Message} message */
function outcome({ id, deliveries: [delivery] }) {
  const attempt = delivery.attempts[0];
  if (delivery.status === "pending") return notice("warn", "Waiting for the answer", holdText(delivery));
  const answer = attempt?.status_code ? `Your server answered ${attempt.status_code}`
    : delivery.last_error ?? "Your listener has acknowledged it";
  return [
    notice(attempt?.success ? "good" : "bad", attempt?.success ? "Delivered" : "Not delivered",
      [answer, attempt && ` (${duration(attempt.duration_ms)})`, ". ", link(href(`/messages/${id}`), "View message")]),
    attempt?.response_body ? code(attempt.response_body) : null,
  ];
}

/** @param {import("./types.js").Endpoint} endpoint */
export function sendTest({ id, filter }) {
  const event = choiceField("event_type", "Event", [["", "webhook.test"]],
    { help: "It is sent once, whatever the endpoint's events and filter." });
  // Without the catalogue, a plain test can still be sent.
  eventTypes().then((data) => {
    const examples = data.filter((type) => type.example !== null);
    event.element.querySelector("select")?.append(...examples.map(({ name }) => h("option", { value: name }, name)));
  }, () => null);

  const result = h("div", { "aria-live": "polite" });
  /** @param {Record<string, any>} values */
  async function submit(values) {
    const sent = await (values.event_type ? send("POST", `/endpoints/${id}/example`, values)
      : send("POST", `/endpoints/${id}/test`));
    fill(result, region(() => get(`/messages/${sent.message_id}`), outcome,
      (/** @type {Message} */ message) => (message.deliveries[0].status === "pending" ? QUICK : NEVER)));
  }
  const real = filter && region(() => send("POST", "/preview", { endpoint_id: id }),
    ({ data }) => data.length > 0 && passCount(data), () => NEVER);
  dialog("Send a test", (close) => form([event], "Send", submit,
    { after: [real, result], beside: button("Done", close) }))
    .addEventListener("close", () => changed());
}
