// One memory as a row of a list.

import { element, folded } from "./dom.js";
import { editButtons } from "./editing.js";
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
    text(found),
    element("div.line.tight", badges(found, shown.place)),
    element("div.facts.faint.small", facts(found, shown.place)),
    note && element("p.why", note),
    element("div.line.actions.small", tick, !shown.server.read_only && editButtons(memory)),
  );
  const name = found.superseded || found.expired ? "li.row.hidden-memory" : "li.row";
  return element(name, element("span.rank.faint", rank && String(rank)), body, bars);
}

function text({ memory, pieces = [[shortened(memory.text, SHOWN_CHARACTERS)]] }) {
  const marked = pieces.map(([piece, from]) => (from ? element(`mark.${from}`, piece) : piece));
  const isWhole = pieces.map(([piece]) => piece).join("") === memory.text;
  return [
    element("div.text", memory.speaker && element("b", `${memory.speaker}: `), marked),
    !isWhole && folded("Whole text", element("div.text", memory.text)),
  ];
}

function badges({ memory, superseded, successor, expired, swap }, place) {
  const history = (id) =>
    linkTo({ scopes: [memory.scope], view: "history", memory: id, seeking: place.seeking });
  const link = (words, href) => element("a", { href, key: `${words} ${memory.id}` }, words);
  const version = (id) => link(id, history(id));
  const tagged = (tag) => linkTo({ scopes: place.scopes, tag, seeking: place.seeking });
  const replacement = successor ? version(successor) : "a memory that was deleted";
  return [
    memory.pinned &&
      element("span.chip.pinned", { title: "A pinned memory goes into every prompt." }, "Pinned"),
    superseded && element("span.chip.warning", "Superseded by ", replacement),
    expired && element("span.chip.warning", `Expired ${minuteOf(memory.expires_at)}`),
    swap === "added" && element("span.chip.added", "The reranker moved this in"),
    swap === "removed" && element("span.chip.warning.removed", "The reranker moved this out"),
    memory.supersedes && element("span.chip", "Replaces ", version(memory.supersedes)),
    memory.tags.map((tag) => element("span.chip", link(`#${tag}`, tagged(tag)))),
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
