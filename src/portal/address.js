// The page's address: #/path?query names the screen.

export function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/** @typedef {Record<string, string | number | null | undefined>} Query */

/**
 * A path with a query.  An operator who is looking at a tenant stays there, unless the query says otherwise.
 * @param {string} path @param {Query} query
 */
export function withQuery(path, query = {}) {
  const pairs = Object.entries({ tenant: here().query.get("tenant"), ...query }).filter(([, value]) => value);
  return pairs.length ? `${path}?${new URLSearchParams(pairs.map(([name, value]) => [name, String(value)]))}` : path;
}

/** @param {string} path @param {Query} [query] */
export function href(path, query) {
  return `#${withQuery(path, query)}`;
}

/** This screen's address with some of its query changed. @param {Query} changes */
export function hereWith(changes, path = here().path) {
  return href(path, { ...Object.fromEntries(here().query), ...changes });
}
