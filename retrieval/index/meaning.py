"""How near in meaning the memories of a search's scopes are to a vector."""

from functools import reduce

import numpy as np

from retrieval.arrays import Array, best_first
from retrieval.embed.base import Vectors
from retrieval.index.cosines import scope_cosines
from retrieval.index.view import View

# The mean and spread of the cosines are drawn towards these, as if this many more memories had
# them. Otherwise one memory would give 0/0, and two would always be one deviation apart.
_PRIOR_MEAN = 0.1
_PRIOR_DEVIATION = 0.1
_PRIOR_MEMORIES = 24


class Meaning:
    """A long memory has the cosine of its best passage."""

    def __init__(self, view: View, vector: Vectors, unrelated: float, exact: bool = False) -> None:
        """`unrelated` is the cosine that the embedder gives texts with nothing in common."""
        self._view = view
        self._unrelated = unrelated
        pairs = zip(view.indexes, view.scopes, strict=True)
        self.parts = [scope_cosines(index, scope, vector, exact) for index, scope in pairs]
        """One for each scope."""
        scale, count = 1 - unrelated, view.live + _PRIOR_MEMORIES
        total = sum(part.total for part in self.parts)
        self._mean = (total + _PRIOR_MEMORIES * (unrelated + _PRIOR_MEAN * scale)) / count
        squares = sum(part.squares for part in self.parts)
        squares += self._mean * (view.live * self._mean - 2 * total)
        squares += _PRIOR_MEMORIES * (_PRIOR_DEVIATION * scale) ** 2
        self._deviation: float = (squares / count) ** 0.5

    def cosines(self, rows: Array) -> Array:
        """Of live rows, in an array of any shape."""
        if len(self.parts) == 1:
            return self.parts[0].of_rows(rows.ravel()).reshape(rows.shape)
        found = self._view.each(rows.ravel(), lambda at, own: self.parts[at].of_rows(own))
        return found.reshape(rows.shape)

    def nearest(self, among: Array | None, count: int) -> Array:
        """The nearest rows in the mask `among`, best first."""
        view = self._view
        if len(self.parts) == 1:
            return self.parts[0].nearest(among, count)
        masks = [None] * len(self.parts) if among is None else np.split(among, view.starts[1:])
        scopes = zip(self.parts, masks, view.starts, strict=True)
        rows = np.concatenate([part.nearest(mask, count) + start for part, mask, start in scopes])
        return rows.take(best_first(self.cosines(rows), view.columns["serial"].take(rows), count))

    def vectors(self, rows: Array) -> Array:
        """Of each row's passage that is nearest to the query. Ask for their `cosines` first."""

        def read(at: int, own: Array) -> Array:
            return self.parts[at].held.vectors(self.parts[at].nearest_passages(own))

        return self._view.each(rows, read)

    def standardised(self, cosines: Array) -> Array:
        """As z-scores among all the memories of the scopes."""
        return (cosines - self._mean) / self._deviation

    def typicality(self, rows: Array) -> Array:
        """How much nearer each of their `vectors` is to the average memory than they all are, in
        deviations."""
        total = reduce(np.add, [part.vector_total for part in self.parts])
        scale = (self._view.live + _PRIOR_MEMORIES) * self._deviation
        average = (total / scale).astype(np.float32)

        def read(at: int, own: Array) -> Array:
            return self.parts[at].held.products(self.parts[at].nearest_passages(own), average)

        nearness = self._view.each(rows, read)
        nearness -= np.add.reduce(nearness) / len(nearness)
        return nearness

    def similarity(self, cosines: Array) -> Array:
        """On one scale for every embedder: 0 for unrelated texts, 1 for the same text."""
        return (cosines - self._unrelated) / (1 - self._unrelated)
