"""What the indexes know about one query: the input of every ranking."""

from functools import cached_property

import numpy as np

from retrieval.index.arrays import Array, best_rows
from retrieval.index.scope import NO_ROW, ScopeIndex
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

    def keyword_matches(self, count: int, among: Array | None = None) -> Array:
        """The best eligible rows that have a term of the query, best first."""
        matching = self.keywords.scores > 0
        among = self.eligible if among is None else among
        matching = matching if among is None else matching & among
        return best_rows(self.keywords.scores, matching, self.index.rows["serial"], count)

    def neighbours(self, rows: Array, side: str) -> Array:
        """Each row's "previous" or "next" turn, or the row itself where none is visible."""
        beside = self.index.rows[side].take(rows)
        missing = beside == NO_ROW
        if self.visible is not None:
            missing |= ~self.visible.take(beside)
        return np.where(missing, rows, beside)

    def window(self, rows: Array) -> Array:
        """Five rows of row numbers: the two turns before each of `rows`, itself, the two after."""
        before, after = self.neighbours(rows, "previous"), self.neighbours(rows, "next")
        outer = self.neighbours(before, "previous"), self.neighbours(after, "next")
        return np.array([outer[0], before, rows, after, outer[1]])

    def best_passage(self, row: int) -> int:
        """Which of a long memory's passages matches best, from 0."""
        first = self.index.rows["first_passage"][row]
        passages = np.arange(first, first + self.index.rows["passages"][row])
        scores = 2 * self._passage_keywords.take(passages)
        if self.meaning:
            scores += self.meaning.standardised(self.meaning.passage_cosines(passages))
        return int(scores.argmax())

    @cached_property
    def _passage_keywords(self) -> Array:
        term, passage, _ = self.keywords.in_passages
        weights = self.keywords.idf.take(term) / self.keywords.norm
        return np.bincount(passage, weights, len(self.index.passages)).astype(
            np.float64, copy=False
        )
