// Why a search or a listing is empty.

import { describeFilters } from "./filter.js";
import { listed, memories, quoted } from "./wording.js";

/** `listing` is the server's list of the newest memories that pass the place's filters. */
export function whyEmpty(place, { stored, passing, rows }) {
  if (!stored) return `There are no memories in ${listed(place.scopes.map(quoted))}.`;
  if (!passing) {
    return `The filters leave none of the ${memories(stored)}: ${describeFilters(place).join(", ")}.`;
  }
  if (!place.query) return `There is no such page: the list has only ${memories(passing)}.`;
  if (rows.length === passing && rows.every((one) => one.superseded || one.expired)) {
    const which = passing < stored ? "Every memory that passes the filters" : "Every memory here";
    return `${which} is superseded or expired, and a search never returns those.`;
  }
  const cause =
    "No current memory shares a word with the query, and this search compared only words.";
  return place.mode === "lexical"
    ? `${cause} Choose the mode “All signals” to compare meaning too.`
    : cause;
}
