// A place is all that decides what the page shows. It is kept in the address, after the "#",
// so that reloading, going back and links all work, and the server's logs never see a query.

/** The fields of the search form, besides the scopes. Each is a string, and empty by default. */
export const FIELDS = "query earlier from to tag pinned filter now mode rerank".split(" ");
// `memory` is the id in the history view. `seeking` is the encoded place of a question whose
// answer is being looked for with other searches.
const NAMES = [...FIELDS, "view", "page", "budget", "memory", "seeking"];

export function decode(text) {
  const given = new URLSearchParams(text);
  const named = NAMES.map((name) => [name, given.get(name) ?? ""]);
  return { scopes: [...new Set(given.getAll("scope"))], ...Object.fromEntries(named) };
}

export function encode(place) {
  const scopes = place.scopes.map((scope) => ["scope", scope]);
  const named = NAMES.filter((name) => place[name]).map((name) => [name, place[name]]);
  return new URLSearchParams([...scopes, ...named]).toString();
}

export const current = () => decode(location.hash.slice(1));
export const linkTo = (place) => `#${encode(place)}`;

/** Shows the current place again, with what the store now holds. */
export const refresh = () => dispatchEvent(new Event("refresh"));

export function go(place) {
  if (encode(place) !== encode(current())) history.pushState(null, "", linkTo(place));
  refresh();
}
