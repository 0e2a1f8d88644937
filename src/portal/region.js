// A part of a screen that shows what the API answers, and follows it for as long as it can be seen.

import { here } from "./address.js";
import { Refusal, get } from "./api.js";
import { fill, h } from "./dom.js";
import { keepingFocus } from "./focus.js";
import { button, empty, explain, notice, paged, table, toast } from "./widgets.js";

/** @typedef {import("./dom.js").Content} Content */

/** How long a region waits before it asks again, in milliseconds. */
export const [QUICK, SLOW, NEVER] = [700, 10_000, Infinity];

/** The end of the last Retry-After, which holds for all regions. */
let notBefore = 0;

document.addEventListener("visibilitychange", () => document.hidden || tellRegions("visible"));

/** @param {"refresh" | "visible"} event */
function tellRegions(event) {
  for (const element of document.querySelectorAll(".region")) element.dispatchEvent(new Event(event));
}

/** Whether asking again may help. @param {unknown} error */
function isPassing(error) {
  return error instanceof Refusal && (!error.status || error.status === 429 || error.status >= 500);
}

/**
 * While the answer stays the same, a quick pace slackens to SLOW.
 * @template Answer
 * @param {() => Promise<Answer>} load
 * @param {(answer: Answer) => Content} show
 * @param {(answer: Answer) => number} pace
 */
export function region(load, show, pace = () => SLOW) {
  const skeleton = h("div", "skeleton", h("span", "hidden", "Loading"), h("i"), h("i"), h("i"));
  const element = h("div", { class: "region", tabindex: -1, "aria-busy": "true" }, skeleton);
  /** @type {?{answer: Answer}} */
  let last = null;
  let [shown, turn, wait, isDue] = ["", 0, 0, false];

  /** @param {string} key @param {() => Content} content @returns {boolean} whether it was news */
  function put(key, content) {
    if (key === shown) return false;
    shown = key;
    keepingFocus(element, () => fill(element, content()));
    element.removeAttribute("aria-busy");
    return true;
  }

  /** @param {Answer} answer @param {boolean} expectsMore */
  function succeed(answer, expectsMore) {
    last = { answer };
    const isNews = put(JSON.stringify(answer) ?? "", () => show(answer));
    const usual = pace(answer);
    if (usual === NEVER || (isNews && !expectsMore)) return usual;
    return expectsMore ? Math.min(usual, 3 * QUICK) : Math.min(wait * 1.5, Math.max(usual, SLOW));
  }

  /** What was shown stays through a passing failure, and is marked as old. @param {unknown} error */
  function fail(error) {
    const { status, retryAfterMs = 0 } = /** @type {Refusal} */ (error);
    if (retryAfterMs) notBefore = Date.now() + retryAfterMs;
    if (status === 429 && retryAfterMs && retryAfterMs <= SLOW) return retryAfterMs;
    const retry = button("Try again", () => update());
    const kept = isPassing(error) && last;
    put(String(error), () => kept
      ? [notice("warn", "This may be out of date", explain(error).join(" "), retry), show(kept.answer)].flat()
      : h("div", { role: "alert" }, empty("alert", ...explain(error), retry)));
    return isPassing(error) ? Math.max(retryAfterMs, SLOW / 2) : NEVER;
  }

  async function update(expectsMore = false) {
    const mine = ++turn;
    const isCurrent = () => mine === turn;
    isDue = false;
    const next = await load().then((answer) => isCurrent() && succeed(answer, expectsMore))
      .catch((error) => isCurrent() && fail(error));
    if (next === false) return;
    wait = next;
    if (wait !== NEVER) setTimeout(poll, wait, mine);
  }

  function poll(mine = turn) {
    if (mine !== turn || !element.isConnected) return;
    isDue = document.hidden;
    if (Date.now() < notBefore) setTimeout(poll, notBefore - Date.now(), mine);
    else if (!isDue) update();
  }

  element.addEventListener("refresh", () => (last && wait === NEVER) || Date.now() < notBefore || update(true));
  element.addEventListener("visible", () => isDue && poll());
  update();
  return element;
}

/**
 * One page of a list as a table.
 * @template Row
 * @param {string} path @param {import("./address.js").Query} query
 * @param {import("./widgets.js").Column<Row>[]} columns @param {() => Content} whenEmpty
 * @param {(page: import("./types.js").Page<Row>) => number} [pace]
 */
export function list(path, query, columns, whenEmpty, pace) {
  return region(() => get(path, { ...query, before: here().query.get("before") }),
    (page) => paged(page.data.length ? table(columns, page.data) : h("div", "", whenEmpty()), page.next), pace);
}

/** Tells of a change that was made, and has every region look again. @param {string} [news] */
export function changed(news) {
  if (news) toast(news);
  tellRegions("refresh");
}

/**
 * A button that does its work at once, and ignores clicks meanwhile.
 * @param {Content} label @param {() => Promise<string | void>} work returns the news
 */
export function actionButton(label, work, kind = "") {
  const element = button(label, async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true";
    await work().then((news) => news && changed(news), (error) => toast(explain(error).join(" "), "bad"));
    element.ariaDisabled = null;
  }, kind);
  return element;
}
