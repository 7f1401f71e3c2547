// What a place asks of the server.

import { readMessages } from "./conversation.js";
import { whereOf } from "./filter.js";

/** A day as "Now" means its end, so that what happened on that day is in the past. */
export const nowOf = (place) => (place.now ? `${place.now}T23:59:59` : undefined);

/** Which memories are looked at, and when. */
export function viewOf(place) {
  return { scope: place.scopes, where: whereOf(place), now: nowOf(place) };
}

export const asks = (place) => Boolean(place.query || place.earlier);

/** An option that is not set is not sent, so the server searches as it does for any caller. */
export function searchOf(place) {
  const earlier = readMessages(place.earlier);
  const turn = place.query ? [{ role: "user", content: place.query }] : [];
  return {
    ...viewOf(place),
    query: earlier.length ? [...earlier, ...turn] : place.query,
    mode: place.mode || undefined,
    rerank: place.rerank ? place.rerank === "on" : undefined,
  };
}
