"""What the indexes know about a search's candidates, as arrays. The signals read nothing else."""

from collections.abc import Iterator
from typing import NamedTuple

from retrieval.core.arrays import Array, Columns
from retrieval.query.reader import Query

Signals = Iterator[tuple[str, Array]]


class Contents(NamedTuple):
    """What the vectors of some memories say of them, whatever the query."""

    columns: Columns
    vectors: Array
    exchanges: Array
    """A unit vector of each with the other half of its exchange, less the scope's mean."""
    unrelated: float
    """The cosine of texts with nothing in common."""
    news: Array | None
    """That head, for the exchange. None with another embedder than the default."""


class Closeness(NamedTuple):
    """How near in meaning the candidates are. Z-scores compare with the rest of the scope."""

    z: Array
    """A window of the cosines with the turn, as z-scores."""
    similarity: Array
    """The cosine on one scale for every embedder: 0 for unrelated texts, 1 for the same text."""
    tokens: Array
    """The token score. It is measured for the pool, and estimated for the other candidates."""
    typicality: Array
    """How much nearer each is to the average memory than the others are."""
    fact: Array | None
    """That head. None with another embedder than the default."""
    contents: Contents
    likeness: Array
    """The similarity of each pair of leaders."""
    earlier_z: Array | None
    """The cosine with the messages before the turn, as a z-score."""
    continuity: float
    """The similarity of the turn and the messages just before it."""


class Features(NamedTuple):
    """The last axis of each array has one value for each candidate, unless it says otherwise.

    A *window* has five rows: the two turns before a candidate, the candidate, and the two after.
    Where there is no such turn, the nearest one stands in for it.
    """

    query: Query
    now: int
    columns: Columns
    """Facts about each memory, by the names in index/analysis.py."""
    in_session: Array
    """It has a turn before or after it."""
    replies: Array
    """The turn before it asked a question, or was said by another person."""
    by_named_speaker: Array | None
    """None if the query names no speaker."""
    keywords: Array
    """A window of BM25, on a scale that holds for any query."""
    earlier_keywords: Array | None
    """BM25 with the last two messages before the turn."""
    terms: Array
    """A window of the sets of the query's terms that each turn has."""
    coverage: Array
    """Indexed by a set of terms: its share of the query's IDF."""
    closeness: Closeness | None
    """None without vectors."""
    match: Array
    """A window of rough scores, from BM25 and the cosine alone."""
    leaders: Array
    """The positions of the best few candidates by `match`, best first."""
    settled: float
    """From 0 in an empty scope to 1 in a large one. It scales the priors down in a small scope,
    where even a good match cannot stand out far from the rest."""
