// Whose visit this is.  A link's token is taken out of the address, so that the address can be shared.
//
// The next person at this browser may be another customer, and Back brings our address back without asking the
// application.  So a token lasts as long as the load that was given it.  Only the reload of a whole tab keeps it.

/** @typedef {"token" | "theme" | "place"} Name */

const isFramed = window !== window.parent;
const arrival = /** @type {PerformanceNavigationTiming} */ (performance.getEntriesByType("navigation")[0])?.type;

/** @type {Map<Name, ?string>} */
const memory = new Map();

/** @param {Name} name */
const keyOf = (name) => `${new URL(".", import.meta.url).pathname} ${name}`;

/** Keeps a value for this tab.  A frame may be denied storage. @param {Name} name @param {?string} value */
export function remember(name, value) {
  memory.set(name, value);
  try {
    if (value && !(isFramed && name === "token")) sessionStorage.setItem(keyOf(name), value);
    else sessionStorage.removeItem(keyOf(name));
  } catch {
    // It is in memory.
  }
}

/** @param {Name} name */
export function remembered(name) {
  try {
    return memory.has(name) ? memory.get(name) : sessionStorage.getItem(keyOf(name));
  } catch {
    return null;
  }
}

/** Where the visitor was, and as whom: null until a token has told. */
let last = { place: "", owner: /** @type {?string} */ (null) };

const keptPlace = () => JSON.parse(remembered("place") ?? "null");

/** Reads a link such as #token=...&page=/messages&theme=dark.  Returns whether there was one. */
export function takeLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  if (location.hash.startsWith("#/") || !link.has("token")) return false;
  keepPlace();
  remember("token", link.get("token"));
  if (link.get("theme")) remember("theme", link.get("theme"));
  // A link that names another page has the say.
  const page = link.get("page");
  if (page && keptPlace()?.place.split("?")[0] !== `#${page}`) remember("place", null);
  history.replaceState(null, "", `#${page || "/"}`);
  return true;
}

/** Notes the screen for whoever signs in next: if that is somebody else, it is dropped. */
export function keepPlace() {
  if (last.place) remember("place", JSON.stringify(last));
}

/** Leads the owner of the token to where they were, and away from the addresses of others. @param {string} owner */
export function takePlace(owner) {
  const kept = keptPlace();
  remember("place", null);
  const place = kept && (kept.owner ?? owner) === owner ? kept.place
    : (history.state?.owner ?? owner) === owner ? location.hash : "#/";
  history.replaceState({ owner }, "", place || "#/");
  last = { place, owner };
}

/** Forgets the token, and leaves the one in storage for a reload. */
export function leave() {
  memory.set("token", null);
}

export function begin() {
  remember("token", arrival === "reload" && !isFramed ? remembered("token") ?? null : null);
  if (!takeLink()) last = { place: location.hash, owner: history.state?.owner ?? null };
  if (arrival === "back_forward") remember("token", null);
}
