"""What the indexes know about a search's candidates, as arrays. The signals read nothing else."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from retrieval.arrays import Array
from retrieval.query.reader import Query

Signals = Iterator[tuple[str, Array]]


class Features(NamedTuple):
    """The last axis of each array has one value for each candidate, unless it says otherwise.

    A *window* has five rows: the two turns before a candidate, the candidate, and the two after.
    Where there is no such turn, the nearest one stands in for it.
    """

    query: Query
    now: int
    columns: Mapping[str, Array]
    """Facts about each memory, by the names in index/analysis.py."""
    dated: Array
    answers: Array
    """The turn before it asks a question."""
    opens_session: Array
    by_named_speaker: Array | None
    """None if the query names no speaker."""
    by_assistant: Array | None
    """None if no speaker in the scope is an assistant."""
    keywords: Array
    """Two rows of BM25: that of the turn before, and the candidate's own."""
    terms: Array
    """A window of the sets of the query's terms that each turn has."""
    coverage: Array
    """Indexed by a set of terms: its share of the query's IDF."""
    rarity: Array
    meaning: Array | None
    """A window of cosines, as z-scores within the scope. None without vectors."""
    typicality: Array | None
    match: Array
    """A rough score from the two indexes alone."""
    leaders: Array
    """The positions of the best few candidates by `match`, best first."""
    likeness: Array | None
    """For each pair of leaders, from 0 for unrelated texts to 1 for the same text."""
    settled: float
    """From 0 in an empty scope to 1 in a large one. It scales the priors down in a small scope,
    where even a good match cannot stand out far from the rest."""
