// The hits of a search, the rest of its pool, and any right answers that it missed.

import { call } from "./api.js";
import { whyDegraded, whyEmpty } from "./causes.js";
import { howRead } from "./conversation.js";
import { element } from "./dom.js";
import { Marking, isSameMemory } from "./marking.js";
import { barsFor, glossary, whyFirst } from "./reasons.js";
import { searchOf, viewOf } from "./request.js";
import { row } from "./rows.js";
import { counted, dayOf, listed, memories, quoted } from "./wording.js";

const RERANKER = {
  disabled: "The reranker was off.",
  kept: "The reranker was on, and changed nothing.",
  swapped: "The reranker was on, and made a swap.",
  reordered: "The reranker was on, and decided the order.",
  fallback: "The reranker was on but failed, so it changed nothing.",
};

export async function searchView(shown) {
  const { place, server } = shown;
  const found = await call("inspect_search", searchOf(place));
  const { hits, rest, rerank } = found;
  const pool = [...hits, ...rest];
  const marking = new Marking(place, found.clock);
  const missed = !place.seeking && (await missedAnswers(shown, marking, pool));
  if (!hits.length) {
    const cause = whyEmpty(place, await call("inspect_list", viewOf(place)));
    const content = [warnings(found, shown), marking.toolbar(), missed];
    return { status: `No results. ${cause}`, content };
  }
  const bars = barsFor(found);
  const rows = pool.map((hit, at) => {
    const note = !at && whyFirst(found);
    return row(hit, shown, { rank: at + 1, note, bars: bars(hit), tick: marking.tick(hit.memory) });
  });
  return {
    status: `The search returns ${counted(hits.length, "hit")}. ${RERANKER[rerank.status]}${swaps(pool)}`,
    content: [
      warnings(found, shown),
      marking.toolbar(pool.map(({ memory }) => memory)),
      missed && [missed, element("h2", "What the search returns")],
      glossary(found, server.threshold),
      element("ol.hits", rows.slice(0, hits.length)),
      rest.length && [
        element("h2", `The next ${memories(rest.length)}, which the search does not return`),
        element("ol.rest", rows.slice(hits.length)),
      ],
    ],
  };
}

/** The rows may be far apart, and off the screen. */
function swaps(pool) {
  const rows = (swap) =>
    pool.flatMap((hit, at) => (hit.swap === swap ? `row ${at + 1}, ${quoted(hit.memory.text)}` : []));
  const [added, removed] = [rows("added"), rows("removed")];
  return added.length ? ` It moved in ${listed(added)}, and moved out ${listed(removed)}.` : "";
}

function warnings({ hits, rerank, degraded, roles, empty_time }, { place, server: { threshold } }) {
  const days = empty_time && [...new Set(empty_time.map(dayOf))].join(" to ");
  const isWeak = hits.length && hits.every((hit) => hit.relevance < threshold);
  return [
    whyDegraded(degraded),
    days && `The query names a time, ${days}, and no memory here is dated in it.`,
    rerank.status === "fallback" && rerank.reason,
    isWeak && `These are weak matches: none reaches a relevance of ${threshold}.`,
  ]
    .map((warning) => warning && element("p.problem.small", warning))
    .concat(place.earlier && element("p.reading.small.faint", howRead(roles, place)));
}

/** The ticked memories that are not among the rows, each with the reason. */
async function missedAnswers(shown, marking, found) {
  const isMissed = (answer) => !found.some(({ memory }) => isSameMemory(memory, answer));
  const missed = marking.label().answers.filter(isMissed);
  const rows = await Promise.all(missed.map((one) => missedRow(shown, one, marking.tick(one))));
  const heading = element("h2", "Right answers that this search misses");
  return rows.length && [heading, element("ol.missed", rows)];
}

async function missedRow(shown, { scope, id }, tick) {
  const { place } = shown;
  const asked = { ...viewOf(place), scope, where: { id } };
  const [stored] = (await call("inspect_list", asked)).rows;
  if (!stored) {
    const gone = element("div.body", `The memory ${id} is no longer in the store.`, tick);
    return element("li.row", element("span"), gone);
  }
  // Where an id repeats, the first scope that has it is the one explained.
  const scopes = [scope, ...place.scopes.filter((one) => one !== scope)];
  const question = { ...searchOf(place), scope: scopes, id };
  const { outcome, rank, reason } = await call("explain", question);
  const tooFar = rank
    ? `It comes only at rank ${rank}.`
    : "It matches the query too little to be ranked.";
  return row(stored, shown, { note: outcome === "missed_pool" ? tooFar : reason, tick });
}
