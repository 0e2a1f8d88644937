// Keeping the keyboard's place while a screen is drawn anew.  data-key marks the row or card that a control is in.

/** @typedef {{key?: string, tag: string, name?: ?string}} Mark */

/** A mark whose control is still being loaded, and what has the focus meanwhile. @type {?[Mark, Element]} */
let awaited = null;

/** @param {Element} element */
const nameOf = (element) => element.getAttribute("name") ?? element.ariaLabel ?? element.textContent;

/** @param {Element} element */
const keyOf = (element) => element.closest("[data-key]")?.getAttribute("data-key") ?? undefined;

/** @param {Element} element @returns {Mark} */
export function markOf(element) {
  return { key: keyOf(element), tag: element.tagName, name: nameOf(element) };
}

/**
 * Focuses what a mark stands for, or else its row, or else the container until it has been loaded.
 * A mark without a name stands for a row's first such element, which is also scrolled to.
 * @param {Mark} mark @param {HTMLElement} container
 */
export function goTo(mark, container) {
  const all = (/** @type {string} */ selector) =>
    [...container.querySelectorAll(selector)].filter((each) => keyOf(each) === mark.key);
  const twin = all(mark.tag).find((each) => mark.name === undefined || nameOf(each) === mark.name);
  const target = /** @type {HTMLElement} */ (twin ?? all("[data-key]")[0] ?? container);
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (twin && mark.name === undefined) twin.scrollIntoView({ block: "center" });
  awaited = target === container ? [mark, container] : null;
}

/** Replaces an element's content, keeping the focus and what is unfolded. @param {HTMLElement} element */
export function keepingFocus(element, /** @type {() => void} */ replace) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const mark = focused && markOf(focused);
  const unfolded = new Map([...element.querySelectorAll("details")].map((each) => [keyOf(each), each.open]));
  replace();
  for (const each of element.querySelectorAll("details")) each.open = unfolded.get(keyOf(each)) ?? each.open;
  if (mark && !focused.isConnected) goTo(mark, element);
  else if (awaited?.[1] === document.activeElement) goTo(awaited[0], /** @type {HTMLElement} */ (awaited[1]));
}
