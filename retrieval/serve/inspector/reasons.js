// Why a hit ranks where it does. A signal that all hits share explains nothing about their order,
// so each hit is measured against the average of those that the search returned.

import { element, folded } from "./dom.js";
import { signal } from "./signals.js";
import { listed, quoted } from "./wording.js";

const BY_WORDS = ["keywords", "keywords_alone", "tokens"];
const SHOWN_BARS = 3;
const SHOWN_REASONS = 2;
const SHOWN_WORDS = 4;
/** A difference under this share of the largest is not worth a bar, or a mention. */
const LEAST_BAR = 0.02;
const LEAST_REASON = 0.3;
/** A lead under this share of the spread of the hits' scores is a close one. */
const CLOSE = 0.1;

/** How much more each signal gave `hit` than it gave `others` on average, the largest first. */
function differences(hit, others) {
  const usual = (id) => others.reduce((sum, one) => sum + one.signals[id] / others.length, 0);
  return Object.entries(hit.signals)
    .map(([id, share]) => ({ ...signal(id), share, by: share - usual(id) }))
    .sort((one, other) => Math.abs(other.by) - Math.abs(one.by));
}

function advantages(hit, others) {
  const gains = differences(hit, others).filter(({ by }) => by > 0);
  const main = gains.filter(({ by }) => by >= LEAST_REASON * gains[0].by);
  const matched = hit.pieces.filter(([, source]) => source === "turn").map(([word]) => word);
  const words = [...new Set(matched)].slice(0, SHOWN_WORDS).map(quoted).join(", ");
  const byName = hit.speaker_matches && `is by ${quoted(hit.memory.speaker)}`;
  const named = [
    words && `matches ${words}`,
    hit.matched_tags.length && `has the tag ${listed(hit.matched_tags.map(quoted))}`,
    byName,
  ].filter(Boolean);
  // Where it has the query's very words, naming them says more than "similar words" does.
  const hasWords = named.length && gains.some(({ id }) => id === "keywords");
  const phrases = main.flatMap(({ id, advantage }) =>
    hasWords && BY_WORDS.includes(id) ? named : (id === "named_speaker" && byName) || advantage,
  );
  return [...new Set(phrases)];
}

export function whyFirst({ hits, rerank }) {
  const [first, ...others] = hits;
  if (rerank.status === "reordered") return "It is first because the reranker scored it highest.";
  if (first.swap) return "It is first because the reranker swapped it into this place.";
  const why = listed(advantages(first, []).slice(0, SHOWN_REASONS));
  if (!others.length) {
    return `It is the only memory that this search found${why && `, and it ${why}`}.`;
  }
  const [lead, spread] = [others[0], others.at(-1)].map(({ score }) => first.score - score);
  const overall = advantages(first, others).slice(0, SHOWN_REASONS);
  const opening = `It is first mainly because it ${listed(overall)}.`;
  const tie = "the order in which they were stored decides.";
  if (!spread && !lead) return `${why && `It ${why}. `}All the hits have the same score, so ${tie}`;
  if (!lead) return `${opening} The second has the same score, so ${tie}`;
  const [decisive] = advantages(first, [others[0]]);
  const beats = overall.includes(decisive) ? "" : ` It beats the second because it ${decisive}.`;
  return opening + beats + (lead < CLOSE * spread ? " The second is close behind." : "");
}

/** A function that draws the bars of one row, on a scale that all rows share. */
export function barsFor({ hits, rest }) {
  const usual = hits.length > 1 ? hits : [];
  const sizes = [...hits, ...rest].map((hit) => Math.abs(differences(hit, usual)[0]?.by ?? 0));
  const largest = Math.max(1e-9, ...sizes);
  return (hit) => {
    const shown = differences(hit, usual).filter(({ by }) => Math.abs(by) >= LEAST_BAR * largest);
    const bars = shown.map((one) => bar(one, largest));
    const more = bars.splice(SHOWN_BARS);
    return element("div.signals", bars, more.length && folded(`${more.length} more`, more));
  };
}

function bar({ id, name, meaning, share, by }, largest) {
  const digits = largest < 0.1 ? 4 : 2;
  const length = element("span.bar");
  length.style.width = `${(100 * Math.abs(by)) / largest}%`;
  return element(
    by < 0 ? "div.signal.against" : "div.signal",
    { title: `${meaning} In all, “${id}” adds ${share.toFixed(digits)} to the score.` },
    element("span.name", name),
    element("span.share", (by < 0 ? "−" : "+") + Math.abs(by).toFixed(digits)),
    length,
  );
}

export function glossary({ hits }, threshold) {
  const used = Object.keys(hits[0].signals).filter((id) => hits.some((hit) => hit.signals[id]));
  const basics = {
    Score: "The sum of the signals below. It orders the hits, and means nothing in another search.",
    Relevance: `From 0 to 1, and comparable between searches. Under ${threshold} is a weak match.`,
    Bars: "How much more (+) or less (−) a signal gives this memory than it gives the average hit.",
    "Marked words": "Words of the query. Words of the earlier messages are underlined.",
  };
  const entry = (term, ...text) => [element("dt", term), element("dd", text)];
  const signalEntry = ({ id, name, meaning }) => entry(name, `${meaning} `, element("code", id));
  const lines = [
    Object.entries(basics).map(([term, text]) => entry(term, text)),
    used.map(signal).map(signalEntry),
  ];
  return element(
    "div.small.glossary",
    folded("How to read the results", element("dl", lines)),
    hits.length > 1 && element("div.signals.faint", "Points above or below the average hit"),
  );
}
