"""How near in meaning the memories of a view are to a vector."""

from functools import reduce

import numpy as np

from retrieval.core.arrays import Array, best_first, distinct, joined
from retrieval.embed.base import Vectors
from retrieval.index.dense import products
from retrieval.index.vectors import LargeVectors
from retrieval.index.view import View

# The mean and spread of the cosines are drawn towards these, as if this many more memories had
# them. Otherwise one memory would give 0/0, and two would always be one deviation apart.
_PRIOR_MEAN = 0.1
_PRIOR_DEVIATION = 0.1
_PRIOR_MEMORIES = 24
# Below this range of z-scores, all memories are equally unrelated. Above it, one good match in a
# huge scope would outweigh every other signal.
_LEAST_Z, _MOST_Z = -1.0, 8.0
# A filter that leaves no more rows of a large scope than this is scanned exactly.
_NARROW = 2048
# So many vectors stay in the processor's cache between being widened and being compared.
_AT_ONCE = 256


class Meaning:
    """A long memory has the cosine of its best passage. The view must hold a live memory.

    Every cosine is exact. In a large scope it is NaN until it is asked for.
    """

    def __init__(self, view: View, vector: Vectors, exact: bool) -> None:
        self._view, self._vector, self._exact = view, vector, exact
        self._is_partial = any(one.is_large for one in view.snapshots)
        self.unrelated = next(one.unrelated for one in view.snapshots if one.live)
        self.of_passages = self._of_rows = joined(
            [one.vectors.scan(scope, one.columns, vector) for one, scope, _ in view if one.vectors]
        )
        """Ask for the `cosines` of their rows first."""
        if view.is_split:
            self._of_rows = np.maximum.reduceat(self.of_passages, view.columns["first_passage"])
        self._spread: tuple[float, float, Vectors] | None = None

    def cosines(self, rows: Array) -> Array:
        """Of live rows, in an array of any shape."""
        found: Array = self._of_rows[rows]
        if self._is_partial and len(unknown := distinct(rows[np.isnan(found)])):
            self._compare(unknown)
            found = self._of_rows[rows]
        return found

    def nearest(self, among: Array | None, count: int) -> Array:
        """The nearest rows in the mask `among`, best first."""
        serials = self._view.columns["serial"]
        if not self._is_partial:
            return best_first(self._of_rows, serials, count, among)
        found = []
        for one, _, start in self._view:
            own = None if among is None else among[start : start + one.size]
            is_narrow = self._exact or (own is not None and np.count_nonzero(own) <= _NARROW)
            if isinstance(one.vectors, LargeVectors) and not is_narrow:
                found.append(start + one.vectors.shortlist(one.columns, self._vector, own, count))
            else:
                found.append(start + (np.arange(one.size) if own is None else own.nonzero()[0]))
        rows = joined(found)
        self._compare(rows[np.isnan(self._of_rows[rows])])
        return best_first(self._of_rows, serials, count, rows)

    def vectors(self, rows: Array) -> Array:
        """Of each row's passage that is nearest to the query. Ask for their `cosines` first."""
        if not self._view.is_split:
            return self._view.vectors(rows)
        passages, starts = self._view.passages_of(rows)
        is_best = self.of_passages[passages] == self._of_rows[self._view.columns["owner"][passages]]
        return self._view.vectors(np.maximum.reduceat(passages * is_best, starts))

    def standardised(self, cosines: Array) -> Array:
        """As z-scores among all the memories of the scopes."""
        mean, deviation, _ = self._spread or self._measure_spread()
        return (cosines - mean) / deviation

    def clipped_z(self, cosines: Array) -> Array:
        return self.standardised(cosines).clip(_LEAST_Z, _MOST_Z)

    def centre(self) -> Vectors:
        """The mean of all the vectors. It is nearer to 0 in a small scope."""
        return (self._spread or self._measure_spread())[2]

    def typicality(self, vectors: Array) -> Array:
        """How much nearer each is to the average memory than they all are, in deviations."""
        _, deviation, centre = self._spread or self._measure_spread()
        nearness = products(vectors, centre / deviation)
        nearness -= np.add.reduce(nearness) / len(nearness)
        return nearness

    def similarity(self, cosines: Array) -> Array:
        """On one scale for every embedder: 0 for unrelated texts, 1 for the same text."""
        return (cosines - self.unrelated) / (1 - self.unrelated)

    def _measure_spread(self) -> tuple[float, float, Vectors]:
        """The mean and the deviation of all the cosines, and the `centre`."""
        view, total, squares, sums = self._view, 0.0, 0.0, []
        for one, scope, start in view:
            if one.vectors and one.live:
                sample, vector_total = one.vectors.summary(scope, one.columns)
                if sample is None:
                    usual = self._of_rows[start : start + one.size]
                    usual = usual[one.columns["alive"]] if one.live < one.size else usual
                else:
                    usual = self.cosines(sample + start)
                usual, share = usual.astype(np.float64), one.live / max(len(usual), 1)
                total += share * float(np.add.reduce(usual))
                squares += share * float(usual.dot(usual))
                sums.append(vector_total)
        scale, count = 1 - self.unrelated, view.live + _PRIOR_MEMORIES
        mean = (total + _PRIOR_MEMORIES * (self.unrelated + _PRIOR_MEAN * scale)) / count
        squares += mean * (view.live * mean - 2 * total)
        squares += _PRIOR_MEMORIES * (_PRIOR_DEVIATION * scale) ** 2
        centre = (reduce(np.add, sums) / count).astype(np.float32)
        self._spread = mean, (squares / count) ** 0.5, centre
        return self._spread

    def _compare(self, rows: Array) -> None:
        view = self._view
        for part in (rows[at : at + _AT_ONCE] for at in range(0, len(rows), _AT_ONCE)):
            passages, starts = view.passages_of(part) if view.is_split else (part, None)
            self.of_passages[passages] = cosines = products(view.vectors(passages), self._vector)
            if starts is not None:
                self._of_rows[part] = np.maximum.reduceat(cosines, starts)
