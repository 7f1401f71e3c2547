// Turns the form's filters into a `where`, and says what is wrong with a bad one.

import { call, parseJson } from "./api.js";

const EXAMPLE = '{"speaker": "Dana"}';
// The library's messages are written for a Python programmer, who calls the filter `where`.
const PLAIN_WORDS = [
  [/^where\b/, "it"],
  [/ in where\b/, ""],
  [/\ba mapping of fields\b/, `an object such as ${EXAMPLE}`],
  [/\ba string\b/g, "text in quotes"],
  [/\bTrue or False\b/, "true or false"],
  [/\bnot (int|float)\./, "not a number."],
  [/\bnot str\./, "not text."],
  [/\bnot list\./, "not a list."],
  [/\bnot dict\./, "not an object."],
  [/\bnot bool\./, "not true or false."],
  [/\bnot NoneType\./, "not null."],
  [/'([^']*)'/g, "“$1”"],
];

/** Null if nothing is filtered. */
export function whereOf(place) {
  if (place.from && place.to && place.from > place.to) {
    throw new Error("“From” is later than “To”, so no memory can lie between them.");
  }
  const clauses = [
    place.from && { timestamp: { $gte: place.from } },
    place.to && { timestamp: { $lte: place.to } },
    place.tag && { tags: { $contains: place.tag } },
    place.pinned && { pinned: true },
    place.filter && readJson(place.filter),
  ].filter(Boolean);
  return clauses.length > 1 ? { $and: clauses } : (clauses[0] ?? null);
}

/** The server tries the filter alone, so that its complaint is known to be about the filter. */
export async function checkFilter(place) {
  if (!place.filter) return;
  try {
    await call("count", { scope: place.scopes[0], where: readJson(place.filter) });
  } catch (error) {
    if (error.status !== 422) throw error;
    const cause = PLAIN_WORDS.reduce((text, change) => text.replace(...change), error.message);
    throw new Error(`The filter has a mistake: ${cause}`);
  }
}

/** A few words for each filter that is set. */
export const describeFilters = (place) =>
  [
    place.from && `from ${place.from}`,
    place.to && `to ${place.to}`,
    place.tag && `tag ${place.tag}`,
    place.pinned && "pinned only",
    place.filter,
  ].filter(Boolean);

function readJson(text) {
  try {
    const read = parseJson(text);
    if (read?.constructor === Object) return read;
  } catch {
    // The parser's own message names a position, which helps less than an example.
  }
  throw new Error(`The filter must be a JSON object, with double quotes, such as ${EXAMPLE}.`);
}
