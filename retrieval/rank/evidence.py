"""What the indexes know about one query: the input of every ranking."""

import numpy as np

from retrieval.index.arrays import Array
from retrieval.index.scope import ScopeIndex
from retrieval.rank.bm25 import Keywords
from retrieval.rank.meaning import Meaning
from retrieval.rank.query import Query


class Evidence:
    """`visible` rows may lend context, and `eligible` ones may be returned. None is all rows."""

    def __init__(
        self,
        index: ScopeIndex,
        query: Query,
        meaning: Meaning | None,
        visible: Array | None,
        eligible: Array | None,
        now: int,
    ) -> None:
        self.index = index
        self.query = query
        self.meaning = meaning
        self.keywords = Keywords(index, query.terms if query.has_topic else [])
        self.visible = visible
        self.eligible = eligible
        self.now = now

    def neighbours(self, rows: Array, side: str) -> Array:
        """Each row's "previous" or "next" turn, or the row itself where none is visible."""
        beside = self.index.rows[side].take(rows)
        return beside if self.visible is None else np.where(self.visible.take(beside), beside, rows)

    def window(self, rows: Array) -> Array:
        """Five rows of row numbers: the two turns before each of `rows`, itself, the two after."""
        before, after = self.neighbours(rows, "previous"), self.neighbours(rows, "next")
        outer = self.neighbours(before, "previous"), self.neighbours(after, "next")
        return np.array([outer[0], before, rows, after, outer[1]])

    def best_passage(self, row: int) -> int:
        """Which of a long memory's passages matches best, from 0."""
        first, count = (int(self.index.rows[name][row]) for name in ("first_passage", "passages"))
        scores = 2 * self.keywords.in_passages(first, count)
        if self.meaning:
            cosines = self.meaning.passage_cosines(np.arange(first, first + count))
            scores += self.meaning.standardised(cosines)
        return int(scores.argmax())
