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
  if (rows.every((one) => one.superseded || one.expired)) {
    const which =
      rows.length < passing ? `Each of the newest ${memories(rows.length)}` : "Every memory";
    const where = passing < stored ? "within the filters" : "here";
    return `${which} ${where} is superseded or expired, and a search never returns those.`;
  }
  const advice = place.mode === "lexical" ? " The mode “All signals” compares meaning too." : "";
  return `No current memory shares a word with the query, and only words were compared.${advice}`;
}
