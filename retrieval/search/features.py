"""Read from the indexes what the ranking needs to know about some rows."""

import math

import numpy as np

from retrieval.arrays import Array
from retrieval.instants import BEGINNING
from retrieval.rank.features import Features
from retrieval.rank.periods import speaks_of, within
from retrieval.search.matches import Matches

# Cosines are clipped to this range of z-scores. Below it, all memories are equally unrelated.
# Above it, one good match in a huge scope would outweigh every other signal.
_LEAST_Z, _MOST_Z = -1.0, 8.0
_LEADERS = 16
_HALF_SETTLED = 20
# Relevance is fitted on scopes of up to this size.
_LARGEST_SCOPE = 10_000


class _Taken(dict[str, Array]):
    """Some rows of the index's columns. A column is copied when it is first asked for."""

    def __init__(self, matches: Matches, rows: Array) -> None:
        self._columns, self._rows = matches.view.columns, rows

    def __missing__(self, name: str) -> Array:
        self[name] = taken = self._columns[name].take(self._rows)
        return taken


def read_features(matches: Matches, rows: Array) -> Features:
    view, query = matches.view, matches.query
    keywords, meaning, columns = matches.keywords, matches.meaning, _Taken(matches, rows)
    before, after = matches.neighbours(rows, "previous"), matches.neighbours(rows, "next")
    outer = matches.neighbours(before, "previous"), matches.neighbours(after, "next")
    window = np.array([outer[0], before, rows, after, outer[1]])
    bm25, terms = keywords.scores.take(window[1:3]) / keywords.norm, keywords.term_sets.take(window)
    rough, z, typicality, likeness = 2 * bm25[1], None, None, None
    if meaning:
        z = meaning.standardised(meaning.cosines(window))
        z = np.minimum(np.maximum(z, _LEAST_Z), _MOST_Z)
        rough += 0.6 * z[2]
    leaders = (-rough).argsort(kind="stable")[:_LEADERS]
    if meaning:
        vectors = meaning.vectors(rows)
        typicality, leading = meaning.typicality(vectors), vectors.take(leaders, axis=0)
        likeness = meaning.similarity(leading @ leading.T)
    return Features(
        query=query,
        now=matches.now,
        columns=columns,
        dated=columns["timestamp"] != BEGINNING,
        answers=view.columns["asks"].take(before),
        opens_session=(columns["previous"] == rows) & (after != rows),
        by_named_speaker=view.spoken_by(query.speakers).take(rows) if query.speakers else None,
        by_assistant=columns["by_assistant"],
        keywords=bm25,
        terms=terms,
        coverage=keywords.coverage,
        rarity=keywords.coverage.take(terms[2]),
        meaning=z,
        typicality=typicality,
        match=rough,
        leaders=leaders,
        likeness=likeness,
        settled=view.live / (view.live + _HALF_SETTLED),
    )


def read_clues(matches: Matches, rows: Array) -> dict[str, Array | float]:
    """What `relevance` rests on. Unlike the features, no clue depends on the other candidates."""
    keywords, meaning, query = matches.keywords, matches.meaning, matches.query
    columns = matches.view.columns
    # "Yes, on Thursday" is about whatever it answers. Other neighbours do not count.
    before = matches.neighbours(rows, "previous")
    answered = np.where(columns["asks"].take(before), before, rows)
    terms = keywords.term_sets.take(rows) | keywords.term_sets.take(answered)
    found: dict[str, Array | float] = {
        "constant": 1.0,
        # The more memories, the better the best chance match.
        "scope_size": math.log(min(max(matches.view.live, 1), _LARGEST_SCOPE)),
        "keywords": keywords.coverage.take(terms),
    }
    if meaning is None:
        return {f"{name}_alone": values for name, values in found.items()}
    if query.periods:
        about = columns["about_start"].take(rows), columns["about_end"].take(rows)
        inside = within(columns["timestamp"].take(rows), query.periods + query.other_years)
        found["in_period"] = inside | speaks_of(*about, query.periods)
    cosines = meaning.cosines(np.array([rows, answered])).max(axis=0)
    return found | {"meaning": meaning.similarity(cosines)}
