"""How well one scope's memories match a query's terms."""

import math

import numpy as np

from retrieval.arrays import Array, best_first, distinct, nth_highest, run_starts
from retrieval.index.scope import ScopeIndex
from retrieval.rank.bm25 import idf, saturation

# A set of the query's terms is an integer, with one bit for each of its ten rarest terms.
_TERM_BITS = 10
_MEMBERS = (np.arange(1 << _TERM_BITS)[:, None] >> np.arange(_TERM_BITS) & 1).astype(np.float64)
_HIGHEST_BIT = np.array([number.bit_length() for number in range(1 << _TERM_BITS)])


class Keywords:
    """A query's terms in one scope's live memories."""

    def __init__(self, index: ScopeIndex, terms: list[str]) -> None:
        self._index = index
        self._counts, self._passages, frequencies = index.postings.find(terms)
        documents, self._rows, frequencies = self._by_row(frequencies)
        self._idf = weights = [idf(count, index.live) for count in documents]
        self.norm = math.hypot(*weights) or 1.0
        """Divides scores into a scale that holds for any query and any size of scope."""

        lengths = index.rows["length"].take(self._rows)
        shares = saturation(frequencies, lengths, max(index.live_length, 1) / max(index.live, 1))
        shares *= np.array(weights, np.float32).repeat(documents)
        self.scores = np.zeros(len(index.rows), np.float32)
        """BM25 of every row."""
        np.add.at(self.scores, self._rows, shares)

        found = sorted((at for at, count in enumerate(documents) if count), key=weights.__getitem__)
        tracked, bits = found[-_TERM_BITS:], [0] * len(terms)
        for bit, at in enumerate(tracked):
            bits[at] = 1 << bit
        self.term_sets = np.zeros(len(index.rows), np.uint16)
        """Which terms every row has. Sets combine with `|`."""
        np.add.at(self.term_sets, self._rows, np.array(bits, np.uint16).repeat(documents))
        self._by_bit = np.array([0, *(weights[at] for at in tracked)])
        members = _MEMBERS[: 1 << len(tracked), : len(tracked)]
        self.coverage: Array = members @ (self._by_bit[1:] / (sum(weights) or 1))
        """For each possible set of terms, its share of the query's IDF."""
        self._found = len(found)

    def best(self, among: Array | None, count: int) -> Array:
        """The best rows in the mask `among` that have a term of the query, best first."""
        rows = self._rows if among is None else self._rows[among.take(self._rows)]
        # A row is listed once for each term that it has. So the best `enough` entries hold at
        # least `count` different rows, and the others need not be sorted.
        if len(rows) > 2 * (enough := count * self._found):
            scores = self.scores.take(rows)
            rows = rows[scores >= nth_highest(scores, enough)]
        rows = distinct(rows)
        return rows.take(
            best_first(self.scores.take(rows), self._index.rows["serial"].take(rows), count)
        )

    def rarity(self, term_sets: Array) -> Array:
        """The IDF of each set's rarest term, where about 1 is a term of a single memory."""
        scaled: Array = self._by_bit / math.log1p(self._index.live / 1.5)
        return scaled.take(_HIGHEST_BIT.take(term_sets))

    def in_passages(self, first: int, count: int) -> Array:
        """For consecutive passages, the IDF of the terms in each, on the scale of `norm`."""
        inside = np.flatnonzero((self._passages >= first) & (self._passages < first + count))
        weights = np.take(self._idf, np.cumsum(self._counts).searchsorted(inside, "right"))
        totals: Array = np.bincount(self._passages.take(inside) - first, weights, count) / self.norm
        return totals

    def _by_row(self, frequencies: Array) -> tuple[list[int], Array, Array]:
        """As `Postings.find`, for live rows in place of passages."""
        index, rows = self._index, self._passages
        has_dead = index.live < len(index.rows)
        if not len(rows) or not (has_dead or index.is_split):
            return self._counts, rows, frequencies
        edges = np.cumsum([0, *self._counts])
        if index.is_split:
            rows = index.passages["row"].take(rows).astype(np.intp)
            starts = run_starts(rows, also=edges[edges < len(rows)])
            if len(starts) < len(rows):
                rows, frequencies = rows.take(starts), np.add.reduceat(frequencies, starts)
                edges = starts.searchsorted(edges)
        if has_dead:
            alive = np.flatnonzero(index.rows["alive"].take(rows))
            rows, frequencies, edges = (
                rows.take(alive),
                frequencies.take(alive),
                alive.searchsorted(edges),
            )
        return (edges[1:] - edges[:-1]).tolist(), rows, frequencies
