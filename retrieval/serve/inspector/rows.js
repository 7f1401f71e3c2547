// One memory as a row of a list.

import { element, folded } from "./dom.js";
import { editButtons } from "./editing.js";
import { Marking } from "./marking.js";
import { linkTo } from "./place.js";
import { dotted, minuteOf, shortened } from "./wording.js";

const SHOWN_CHARACTERS = 800;
const SHOWN_METADATA = 200;

/**
 * `found` is one row of the server's answer. `shown` has the place and the server.
 * A view may add a `rank`, a `note` under the text, `bars` beside it, and a `tick` box.
 */
export function row(found, shown, { rank, note, bars, tick } = {}) {
  const { memory } = found;
  const body = element(
    "div.body",
    null,
    text(found),
    element("div.line.tight", null, badges(found, shown.place)),
    element("div.facts.faint.small", null, facts(found, shown.place)),
    note && element("p.why", null, note),
    element("div.line.actions.small", null, tick, !shown.server.read_only && editButtons(memory)),
  );
  const name = found.superseded || found.expired ? "li.row.hidden-memory" : "li.row";
  return element(name, null, element("span.rank.faint", null, rank && String(rank)), body, bars);
}

/** Rows that can be ticked, numbered from `offset` + 1, under the controls for labelling. */
export function listOf({ rows, clock }, shown, offset = 0) {
  const marking = new Marking(shown.place, clock);
  const made = rows.map((one, at) =>
    row(one, shown, { rank: offset + at + 1, tick: marking.tick(one.memory) }),
  );
  return [marking.toolbar(), element("ol", null, made)];
}

function text({ memory, pieces = [[shortened(memory.text, SHOWN_CHARACTERS)]] }) {
  const marked = pieces.map(([piece, source]) =>
    source ? element(`mark.${source}`, null, piece) : piece,
  );
  const isWhole = pieces.map(([piece]) => piece).join("") === memory.text;
  return [
    element("div.text", null, memory.speaker && element("b", null, `${memory.speaker}: `), marked),
    !isWhole && folded("Whole text", element("div.text", null, memory.text)),
  ];
}

function badges({ memory, superseded, successor, expired, swap }, place) {
  const history = (id) =>
    linkTo({ scopes: [memory.scope], view: "history", memory: id, seeking: place.seeking });
  const link = (words, href) => element("a", { href, key: `${words} ${memory.id}` }, words);
  const tagged = (tag) => linkTo({ scopes: place.scopes, tag, seeking: place.seeking });
  const replacement = successor ? link(successor, history(successor)) : "a memory that was deleted";
  return [
    memory.pinned &&
      element("span.chip.pinned", { title: "A pinned memory goes into every prompt." }, "Pinned"),
    superseded && element("span.chip.warning", null, "Superseded by ", replacement),
    expired && element("span.chip.warning", null, `Expired ${minuteOf(memory.expires_at)}`),
    swap === "added" && element("span.chip.added", null, "The reranker moved this in"),
    swap === "removed" && element("span.chip.warning.removed", null, "The reranker moved this out"),
    memory.supersedes &&
      element("span.chip", null, "Replaces ", link(memory.supersedes, history(memory.supersedes))),
    memory.tags.map((tag) => element("span.chip", null, link(`#${tag}`, tagged(tag)))),
  ];
}

function facts({ memory, expired, score, relevance, rerank_score }, place) {
  const hasMetadata = Object.keys(memory.metadata).length > 0;
  return dotted([
    memory.timestamp ? minuteOf(memory.timestamp) : "undated",
    place.scopes.length > 1 && `scope ${memory.scope}`,
    `id ${memory.id}`,
    memory.session && `session ${memory.session}`,
    memory.type,
    memory.expires_at && !expired && `expires ${minuteOf(memory.expires_at)}`,
    hasMetadata && shortened(JSON.stringify(memory.metadata), SHOWN_METADATA),
    score !== undefined && `score ${score.toPrecision(3)} · relevance ${relevance.toFixed(2)}`,
    typeof rerank_score === "number" && `reranker ${rerank_score.toFixed(2)}`,
  ]);
}
