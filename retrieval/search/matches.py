"""How each row of a view matches one query."""

from typing import TYPE_CHECKING

import numpy as np

from retrieval.core.arrays import Array, both
from retrieval.core.memory import Stored
from retrieval.embed.base import unit
from retrieval.index.keywords import Keywords
from retrieval.index.view import View
from retrieval.query.reader import Query
from retrieval.search.embedded_query import NO_EMBEDDER, EmbeddedQuery
from retrieval.search.request import Request

if TYPE_CHECKING:
    from retrieval.index.meaning import Meaning


class Matches:
    """Like its view, it may be used only until the view's transaction ends."""

    def __init__(self, view: View, embedded: EmbeddedQuery, request: Request) -> None:
        self.view, self.embedded, self.request = view, embedded, request
        self.query = query = embedded.query
        self.visible = view.visible(request.now, request.as_of)
        """A mask of the rows that are neither superseded nor expired. None is all rows."""
        self.eligible = self.visible
        """A mask of the visible rows that pass the filter. Only these may be returned."""
        if request.where:
            self.eligible = both(self.visible, view.matching(request.where))
        self.by_named = view.spoken_by(query.speakers) if query.speakers else None
        """A mask of the rows by a speaker whom the query names. None if it names none."""
        self.keywords = Keywords(view, query.terms if query.has_topic else [])
        earlier = query.earlier_terms
        self.earlier_keywords = Keywords(view, earlier, corrects=False) if earlier else None
        self.meaning = self._meaning(embedded.vector)
        self.earlier_meaning = self._meaning(embedded.earlier_vector)
        is_default = any(one.has_default_model for one in view.snapshots)
        self.has_default_model = is_default and self.meaning is not None
        """The query has a vector of the default embedder, which has its own weights and heads."""

    @staticmethod
    def like(view: View, row: int, query: Query, request: Request) -> "Matches":
        """With a stored memory's own vector, so nothing is embedded. That memory is left out."""
        vector = None
        if any(one.vectors for one in view.snapshots) and request.mode != "lexical":
            vector = unit(view.vectors(view.passages_of(np.array([row]))[0]).sum(axis=0))
        elif request.mode == "dense":
            raise ValueError(NO_EMBEDDER)
        if request.mode == "memory":
            request = request._replace(mode="lexical" if vector is None else "dense")
        matches = Matches(view, EmbeddedQuery(query, vector), request)
        matches.eligible = both(matches.eligible, np.arange(view.size) != row)
        return matches

    def window(self, rows: Array) -> Array:
        """Five lines: the two turns before each of the rows, the rows, and the two after.

        Where no such turn is visible, the nearest one stands in for it.
        """
        beside, visible = self.view.beside, self.visible
        before, after = beside(rows, "previous", visible), beside(rows, "next", visible)
        first, last = beside(before, "previous", visible), beside(after, "next", visible)
        return np.concatenate([first, before, rows, after, last]).reshape(5, -1)

    def best_passages(self, rows: Array) -> Array:
        """The passage of each row that matches best."""
        if not self.view.is_split:
            return rows
        passages, starts = self.view.passages_of(rows)
        if len(passages) == len(rows):
            return passages
        scores = self.passage_scores(rows, passages)
        # Sorted by memory and then by falling score, each memory's best passage comes first.
        owners = np.arange(len(rows)).repeat(self.view.columns["passages"][rows])
        return passages.take(np.lexsort((-scores, owners))[starts])

    def passage_scores(self, rows: Array, passages: Array) -> Array:
        """For the passages of these rows. They compare within one memory."""
        scores = 2.0 * self.keywords.in_passages(passages)
        if self.meaning:
            self.meaning.cosines(rows)
            scores += self.meaning.standardised(self.meaning.of_passages[passages])
        return scores

    def best_texts(self, rows: Array, memories: list[Stored]) -> list[str]:
        """The texts of those passages."""
        if not any(one.passage_ends for one in memories):
            return [one.record.text for one in memories]
        numbers = self.best_passages(rows) - self.view.columns["first_passage"][rows]
        return [
            one.record.text[slice(*one.spans[at])].strip() if one.passage_ends else one.record.text
            for one, at in zip(memories, numbers.tolist(), strict=True)
        ]

    def _meaning(self, vector: Array | None) -> "Meaning | None":
        if vector is None or not self.view.live:
            return None
        # A store of keywords alone never needs FAISS.
        from retrieval.index.meaning import Meaning

        return Meaning(self.view, vector, self.request.exact)
