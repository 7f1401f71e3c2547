"""Read from the indexes what the ranking needs to know about some rows."""

import math
from itertools import repeat
from typing import TYPE_CHECKING, cast

import numpy as np

from retrieval.core.arrays import Array, best_positions
from retrieval.embed.tokens import Tokens, split_bits
from retrieval.rank.browse import in_named_time
from retrieval.rank.features import Closeness, Contents, Features
from retrieval.rank.heads import head
from retrieval.rank.periods import speaks_of, within
from retrieval.rank.relevance import Clues, relevance
from retrieval.rank.token_matching import expected_scores, fill_in, token_scores
from retrieval.rank.weights import Weights
from retrieval.search.matches import Matches

if TYPE_CHECKING:
    from retrieval.index.meaning import Meaning

_LEADERS = 16
_HALF_SETTLED = 20
# Relevance is fitted on scopes between these sizes.
_SMALLEST_SCOPE, _LARGEST_SCOPE = 30, 10_000


class _Taken(dict[str, Array]):
    """Some rows of the index's columns. A column is copied when it is first asked for."""

    def __init__(self, matches: Matches, rows: Array) -> None:
        self._columns, self._rows = matches.view.columns, rows

    def __missing__(self, name: str) -> Array:
        self[name] = taken = self._columns[name].take(self._rows)
        return taken


def read_features(matches: Matches, rows: Array) -> Features:
    view, query, keywords, meaning = matches.view, matches.query, matches.keywords, matches.meaning
    columns = _Taken(matches, rows)
    window = matches.window(rows)
    before, after = window[1], window[3]
    bm25, terms = keywords.scores.take(window), keywords.term_sets.take(window)
    # Without vectors, keywords make up the whole match, so they count double.
    rough, closeness = (2 if meaning else 4) * bm25, None
    if meaning:
        cosines = meaning.cosines(window)
        rough += 0.6 * (z := meaning.clipped_z(cosines))
    leaders = best_positions(rough[2], _LEADERS)
    if meaning:
        similarity = meaning.similarity(cosines[2])
        contents, earlier = read_contents(matches, rows, columns), matches.earlier_meaning
        leading = contents.vectors.take(leaders, axis=0)
        closeness = Closeness(
            z=z,
            similarity=similarity,
            tokens=expected_scores(similarity, keywords.coverage.take(terms[2])),
            typicality=meaning.typicality(contents.vectors),
            fact=head("fact", contents.vectors) if matches.has_default_model else None,
            contents=contents,
            likeness=meaning.similarity(leading.dot(leading.T)),
            earlier_z=earlier.clipped_z(earlier.cosines(rows)) if earlier else None,
            continuity=matches.embedded.continuity,
        )
    # Between a user and an assistant every turn follows the other's, so there it tells nothing.
    with_assistant = columns["by_assistant"] | view.columns["by_assistant"].take(before)
    speakers = view.columns["speaker_hash"].take(window[1:3])
    earlier_keywords = matches.earlier_keywords
    return Features(
        query=query,
        now=matches.request.now,
        columns=columns,
        in_session=before != after,
        replies=view.columns["asks"].take(before) | (speakers[0] != speakers[1]) & ~with_assistant,
        by_named_speaker=None if matches.by_named is None else matches.by_named.take(rows),
        keywords=bm25,
        earlier_keywords=earlier_keywords.scores.take(rows) if earlier_keywords else None,
        terms=terms,
        coverage=keywords.coverage,
        closeness=closeness,
        match=rough,
        leaders=leaders,
        settled=view.live / (view.live + _HALF_SETTLED),
    )


def read_contents(matches: Matches, rows: Array, columns: _Taken | None = None) -> Contents:
    """For a search with vectors. A reply often names the subject that its turn leaves out."""
    meaning, view = cast("Meaning", matches.meaning), matches.view
    columns = _Taken(matches, rows) if columns is None else columns
    before, after = (view.beside(rows, side, matches.visible) for side in ("previous", "next"))
    replies = np.where(view.columns["by_assistant"].take(after), after, rows)
    halves = np.where(columns["by_assistant"], before, replies)
    has_halves = np.count_nonzero(halves != rows)
    meaning.cosines(both := np.concatenate([rows, halves]) if has_halves else rows)
    vectors = meaning.vectors(both)
    vectors = vectors.reshape(-1, len(rows), vectors.shape[1])
    news = np.maximum.reduce(head("news", vectors)) if matches.has_default_model else None
    exchanges = np.add.reduce(vectors) - len(vectors) * meaning.centre()
    exchanges /= np.sqrt(np.vecdot(exchanges, exchanges))[:, None] + 1e-9
    return Contents(columns, vectors[0], exchanges, meaning.unrelated, news)


def read_token_scores(
    matches: Matches, tokens: Tokens, rows: Array, leading: Array, expected: Array
) -> Array:
    """Measured for the positions in `leading` that have token data, and else as `expected`."""
    from retrieval.index.dense import hamming_distances

    width, passages = -(-tokens.vectors.shape[1] // 8), matches.best_passages(rows[leading])
    data = [split_bits(one, width)[0] for one in matches.view.tokens(passages)]
    if not (sound := list(filter(None, data))):
        return expected
    if len(sound) < len(data):
        leading = leading[list(map(bool, data))]
    idf, zeros = matches.keywords.idf.get, repeat(0.0)
    rarities = [1 + max(map(idf, own, zeros)) if own else 1.0 for own in tokens.terms]
    found = token_scores(sound, tokens.vectors, tokens.strengths * rarities, hamming_distances)
    if matches.query.is_lookup:
        # A word or code that is looked up matches itself best, whatever stands around it.
        keywords = matches.keywords
        has_all = keywords.coverage.take(keywords.term_sets.take(rows[leading])) > 0.999
        found[has_all] = found.max()
    return fill_in(expected, leading, found)


def read_relevance(matches: Matches, rows: Array, weights: Weights) -> Array:
    """For a query without a topic, it is 1 in the time that the query names, and 0 outside."""
    query = (matches := judged_by(matches)).query
    if query.is_blank or not len(rows):
        return np.zeros(len(rows))
    if query.has_topic:
        return relevance(read_clues(matches, rows), weights.relevance)
    if not (query.periods or query.sides):
        return np.ones(len(rows))
    inside, spoken_of = in_named_time(query, matches.view.columns, matches.eligible)
    return (inside | spoken_of).take(rows).astype(np.float64)


def judged_by(matches: Matches) -> Matches:
    """The matches that relevance rests on, which never include a speaker's name."""
    named = matches.embedded.named
    return Matches(matches.view, named, matches.request) if named else matches


def read_clues(matches: Matches, rows: Array) -> Clues:
    """What `relevance` rests on. Unlike the features, no clue depends on the other candidates."""
    keywords, meaning, query = matches.keywords, matches.meaning, matches.query
    columns = matches.view.columns
    # "Yes, on Thursday" is about whatever it answers. Other neighbours do not count.
    before = matches.view.beside(rows, "previous", matches.visible)
    answered = np.where(columns["asks"].take(before), before, rows)
    terms = keywords.term_sets.take(rows) | keywords.term_sets.take(answered)
    found: Clues = {
        "constant": 1.0,
        # The more memories, the better the best chance match.
        "scope_size": math.log(min(max(matches.view.live, _SMALLEST_SCOPE), _LARGEST_SCOPE)),
        "keywords": keywords.coverage.take(terms),
    }
    if meaning is None:
        if earlier := matches.earlier_keywords:
            found["earlier"] = earlier.coverage.take(earlier.term_sets.take(rows))
        return {f"{name}_alone": values for name, values in found.items()}
    if query.periods and "in_passing" not in query.cues:
        about = columns["about_start"].take(rows), columns["about_end"].take(rows)
        inside = within(columns["timestamp"].take(rows), [*query.periods, *query.other_years])
        found["in_period"] = inside | speaks_of(*about, query.periods)
    cosines = np.maximum(meaning.cosines(rows), meaning.cosines(answered))
    found["meaning"] = similarity = meaning.similarity(cosines)
    if before_turn := matches.earlier_meaning:
        # The conversation counts only where it matches better than the turn does.
        found["earlier"] = np.maximum(meaning.similarity(before_turn.cosines(rows)) - similarity, 0)
    return found
