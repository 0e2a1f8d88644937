// Sending again what failed or was missed.  Each dialog counts first, and sends with the same criteria.

import { Refusal, send } from "./api.js";
import { fill, h } from "./dom.js";
import { HOUR_MS, plural } from "./format.js";
import { choiceField, dialog, form, timeField } from "./forms.js";
import { actionButton, changed } from "./region.js";
import { button, notice } from "./widgets.js";

/**
 * A count is shown only for as long as the fields are as they were when it was asked for.
 * @param {string} title @param {string} text @param {string} path @param {import("./forms.js").Field[]} fields
 * @param {(values: Record<string, any>) => object} toBody
 * @param {(count: any, act: (more?: object) => Promise<any>) => import("./dom.js").Content} offer
 */
export function countFirst(title, text, path, fields, toBody, offer) {
  const result = h("div", { "aria-live": "polite" });
  let turn = 0;
  const forget = () => (fill(result), ++turn);

  /** @param {object} body @param {() => void} close */
  async function count(body, close) {
    const mine = forget();
    const answer = await send("POST", path, { ...body, dry_run: true });
    if (mine === turn) fill(result, offer(answer, (more) => send("POST", path, { ...body, ...more }).finally(close)));
  }

  dialog(title, (close) => form(fields, "Count", (values) => count(toBody(values), close),
    { before: h("p", "muted", text), after: result, beside: button("Cancel", close), kind: "" }))
    .addEventListener("input", forget);
}

/**
 * @param {string} title @param {string} text @param {string} path @param {import("./forms.js").Field[]} fields
 * @param {(values: Record<string, any>) => object} toBody
 */
function countThenSend(title, text, path, fields, toBody = (values) => values) {
  countFirst(title, text, path, fields, toBody, ({ matched, truncated }, act) => {
    const rest = truncated ? " There may be more: afterwards, do this again." : "";
    const go = actionButton("Send now", async () => {
      const { requeued } = await act();
      const skipped = requeued < matched ? " A disabled endpoint must be enabled first." : "";
      if (!requeued) throw new Refusal({ message: "nothing was sent", hint: skipped || "Count again." });
      changed(`Sending ${plural(requeued, "delivery", "deliveries")}.${skipped}${rest}`);
    }, "primary");
    return matched
      ? notice("warn", `${plural(matched, "delivery", "deliveries")} found`, `Nothing has been sent yet.${rest}`, go)
      : notice("plain", "Nothing to send", "Try an earlier time if you expected some.");
  });
}

export function windowFields() {
  return [
    timeField("since", "Since", { value: new Date(Date.now() - 24 * HOUR_MS).toISOString() }),
    timeField("until", "Until", { help: "Leave it empty to include the newest." }),
  ];
}

function statusesField() {
  return choiceField("statuses", "Which",
    [["failed,cancelled", "Failed and cancelled"], ["failed", "Only failed"]]);
}

/** @param {Record<string, any>} values */
function withStatuses(values) {
  return { ...values, statuses: values.statuses.split(",") };
}

/** @param {string} id */
export function recover(id) {
  countThenSend("Recover failed messages", "Send again what this endpoint did not accept, with the same message IDs.",
    `/endpoints/${id}/recover`, [...windowFields(), statusesField()], withStatuses);
}

/** @param {string} id */
export function replay(id) {
  countThenSend("Replay earlier messages", "Send what this endpoint never had, such as events from before it existed.",
    `/endpoints/${id}/replay`, windowFields());
}
