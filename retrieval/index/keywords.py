"""How well the memories of a search's scopes match a query's terms."""

import math
from collections.abc import Sequence

import numpy as np

from retrieval.arrays import Array, best_rows, joined
from retrieval.index.view import View
from retrieval.index.vocabulary import can_be_misspelt
from retrieval.rank.bm25 import Found, bm25, idf

# A set of the query's terms is an integer, with one bit for each of its ten rarest terms.
_TERM_BITS = 10
_MEMBERS = (np.arange(1 << _TERM_BITS)[:, None] >> np.arange(_TERM_BITS) & 1).astype(np.float64)
# A word that only resembles one of the query's counts for this share of it.
_RESEMBLING = 0.5
_MOST_CORRECTED = 12
# A long word that only a memory or two have may be a slip that they share with the query.
_RARE, _LONG_WORD = 2, 8


class Keywords:
    """IDF and the average length are those of all the scopes together, so scores compare."""

    def __init__(self, view: View, terms: Sequence[str], *, corrects: bool = True) -> None:
        self._view = view
        found = [index.having(terms) for index in view.indexes]
        counts = _totals(found)
        self.idf = {term: idf(count, view.live) for term, count in zip(terms, counts, strict=True)}
        self.norm = math.hypot(*self.idf.values()) or 1.0
        """Divides scores into a scale that holds for any query and any size of scope."""
        self._terms = terms
        self._weights = weights = list(self.idf.values())
        total = sum(weights) or 1
        if corrects and (others := self._corrections(terms, counts)):
            self._terms = [*terms, *others]
            found = [index.having(self._terms) for index in view.indexes]
            counts, weights[len(terms) :] = _totals(found), others.values()

        present = sorted((at for at, count in enumerate(counts) if count), key=weights.__getitem__)
        tracked, bits = present[-_TERM_BITS:], [0] * len(weights)
        for bit, at in enumerate(tracked):
            bits[at] = 1 << bit
        shares = np.array([weights[at] / total for at in tracked])
        self.coverage: Array = np.minimum(_MEMBERS[: 1 << len(tracked), : len(tracked)] @ shares, 1)
        """For each possible set of terms, its share of the query's IDF."""

        average = max(sum(one.live_length for one in view.indexes), 1) / max(view.live, 1)
        scopes = zip(found, view.indexes, strict=True)
        parts = [bm25(own, weights, bits, index.rows["length"], average) for own, index in scopes]
        self.scores = joined([scores for scores, _ in parts])
        """BM25 of every row."""
        self.term_sets = joined([sets for _, sets in parts])
        """Which terms every row has. Sets combine with `|`."""

    def best(self, among: Array | None, count: int) -> Array:
        """The best rows in the mask `among` that have a term of the query, best first."""
        return best_rows(self.scores, among, self._view.columns["serial"], count, 0)

    def in_passages(self, scope: int, passages: Array) -> Array:
        """For these passages of one scope, the IDF of the terms in each, on the scale of `norm`."""
        found = self._view.indexes[scope].postings.find(self._terms)
        weights = np.repeat(self._weights, found.counts) / self.norm
        return np.bincount(found.rows, weights, passages.max() + 1).take(passages)

    def _corrections(self, terms: Sequence[str], counts: Sequence[int]) -> dict[str, float]:
        """For each word that may be a slip, the scopes' nearest other word, with its weight."""
        doubtful = [
            term
            for term, count in zip(terms, counts, strict=True)
            if (not count or (count <= _RARE and len(term) >= _LONG_WORD)) and can_be_misspelt(term)
        ]
        view, chosen = self._view, {}
        for term in doubtful[:_MOST_CORRECTED]:
            edits = {
                word: count
                for index in view.indexes
                for word, count in index.vocabulary.resembling(term).items()
                if word not in self.idf
            }
            if not edits:
                continue
            found = zip(edits, _totals([one.having([*edits]) for one in view.indexes]), strict=True)
            if live := [(edits[word], -count, word) for word, count in found if count]:
                _, count, word = min(live)
                chosen[word] = _RESEMBLING * min(idf(-count, view.live), self.idf[term])
        return chosen


def _totals(found: Sequence[Found]) -> list[int]:
    return list(map(sum, zip(*[one.counts for one in found], strict=True)))
