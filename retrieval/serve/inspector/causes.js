// Why a search or a listing is empty.

import { describeFilters } from "./filter.js";
import { asks } from "./request.js";
import { listed, memories, quoted } from "./wording.js";

/** `listing` is the server's list of the newest memories that pass the place's filters. */
export function whyNoneVisible(place, { stored, passing, rows }) {
  if (!stored) return `There are no memories in ${listed(place.scopes.map(quoted))}.`;
  if (!passing) {
    return `The filters leave none of the ${memories(stored)}: ${describeFilters(place).join(", ")}.`;
  }
  if (!rows.length || rows.some((one) => !one.superseded && !one.expired)) return null;
  const which =
    rows.length < passing ? `Each of the newest ${memories(rows.length)}` : "Every memory";
  const where = passing < stored ? "within the filters" : "here";
  return `${which} ${where} is superseded or expired, and a search never returns those.`;
}

export const whyDegraded = (cause) =>
  cause && `The embedder failed, so only words were compared. ${cause}`;

export function whyEmpty(place, listing) {
  const cause = whyNoneVisible(place, listing);
  if (cause) return cause;
  if (!asks(place)) return `There is no such page: the list has only ${memories(listing.passing)}.`;
  const advice = place.mode === "lexical" ? " The mode “All signals” compares meaning too." : "";
  return `No current memory shares a word with the query, and only words were compared.${advice}`;
}
