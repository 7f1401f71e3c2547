"""How well the memories of a search's scopes match a query's terms."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from retrieval.arrays import Array, best_first, distinct, nth_highest, run_starts
from retrieval.index.scope import ScopeIndex
from retrieval.index.view import View
from retrieval.index.vocabulary import can_be_misspelt
from retrieval.rank.bm25 import idf, saturation

# A set of the query's terms is an integer, with one bit for each of its ten rarest terms.
_TERM_BITS = 10
_MEMBERS = (np.arange(1 << _TERM_BITS)[:, None] >> np.arange(_TERM_BITS) & 1).astype(np.float64)
# A word that only resembles one of the query's counts for this share of it.
_RESEMBLING = 0.5
_MOST_CORRECTED = 12
# A long word that only a memory or two have may be a slip that they share with the query.
_RARE, _LONG_WORD = 2, 8


class _Found(NamedTuple):
    """The postings of some terms in one scope, term by term."""

    passage_counts: list[int]
    passages: Array
    counts: list[int]
    """How many live memories have each term. The next two fields list those."""
    rows: Array
    frequencies: Array


class Keywords:
    """IDF and the average length are those of all the scopes together, so scores compare."""

    def __init__(self, view: View, terms: Sequence[str], *, corrects: bool = True) -> None:
        self._view = view
        self._found = [_find(index, terms) for index in view.indexes]
        counts = _totals(self._found)
        self.idf = {term: idf(count, view.live) for term, count in zip(terms, counts, strict=True)}
        self.norm = math.hypot(*self.idf.values()) or 1.0
        """Divides scores into a scale that holds for any query and any size of scope."""
        self._weights = weights = list(self.idf.values())
        total = sum(weights) or 1
        if corrects and (others := self._corrections(terms, counts)):
            self._found = [_find(index, [*terms, *others]) for index in view.indexes]
            counts, weights[len(terms) :] = _totals(self._found), others.values()

        present = sorted((at for at, count in enumerate(counts) if count), key=weights.__getitem__)
        tracked, bits = present[-_TERM_BITS:], [0] * len(weights)
        for bit, at in enumerate(tracked):
            bits[at] = 1 << bit
        shares = np.array([weights[at] / total for at in tracked])
        self.coverage: Array = np.minimum(_MEMBERS[: 1 << len(tracked), : len(tracked)] @ shares, 1)
        """For each possible set of terms, its share of the query's IDF."""
        self._present = len(present)

        self.scores = np.zeros(view.size, np.float32)
        """BM25 of every row."""
        self.term_sets = np.zeros(view.size, np.uint16)
        """Which terms every row has. Sets combine with `|`."""
        average = max(sum(one.live_length for one in view.indexes), 1) / max(view.live, 1)
        listed = []
        for index, start, found in zip(view.indexes, view.starts, self._found, strict=True):
            scores = saturation(found.frequencies, index.rows["length"].take(found.rows), average)
            scores *= np.array(weights, np.float32).repeat(found.counts)
            listed.append(rows := found.rows + start if start else found.rows)
            np.add.at(self.scores, rows, scores)
            np.add.at(self.term_sets, rows, np.array(bits, np.uint16).repeat(found.counts))
        self._rows = listed[0] if len(listed) == 1 else np.concatenate(listed)

    def best(self, among: Array | None, count: int) -> Array:
        """The best rows in the mask `among` that have a term of the query, best first."""
        rows = self._rows if among is None else self._rows[among.take(self._rows)]
        # A row is listed once for each term that it has. So the best `enough` entries hold at
        # least `count` different rows, and the others need not be sorted.
        if len(rows) > 2 * (enough := count * self._present):
            scores = self.scores.take(rows)
            rows = rows[scores >= nth_highest(scores, enough)]
        rows = distinct(rows)
        serials = self._view.columns["serial"].take(rows)
        return rows.take(best_first(self.scores.take(rows), serials, count))

    def in_passages(self, scope: int, passages: Array) -> Array:
        """For these passages of one scope, the IDF of the terms in each, on the scale of `norm`."""
        found = self._found[scope]
        weights = np.repeat(self._weights, found.passage_counts) / self.norm
        return np.bincount(found.passages, weights, passages.max() + 1).take(passages)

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
            found = zip(edits, _totals([_find(one, [*edits]) for one in view.indexes]), strict=True)
            if live := [(edits[word], -count, word) for word, count in found if count]:
                _, count, word = min(live)
                chosen[word] = _RESEMBLING * min(idf(-count, view.live), self.idf[term])
        return chosen


def _totals(found: Sequence[_Found]) -> list[int]:
    return list(map(sum, zip(*(one.counts for one in found), strict=True)))


def _find(index: ScopeIndex, terms: Sequence[str]) -> _Found:
    passage_counts, passages, frequencies = index.postings.find(terms)
    rows, has_dead = passages, index.live < len(index.rows)
    if not len(rows) or not (has_dead or index.is_split):
        return _Found(passage_counts, passages, passage_counts, rows, frequencies)
    edges = np.array(list(accumulate(passage_counts, initial=0)))
    if index.is_split:
        rows = index.passages["row"].take(rows).astype(np.intp)
        starts = run_starts(rows, also=edges[edges < len(rows)])
        if len(starts) < len(rows):
            rows, frequencies = rows.take(starts), np.add.reduceat(frequencies, starts)
            edges = starts.searchsorted(edges)
    if has_dead:
        alive = np.flatnonzero(index.rows["alive"].take(rows))
        rows, frequencies = rows.take(alive), frequencies.take(alive)
        edges = alive.searchsorted(edges)
    return _Found(passage_counts, passages, (edges[1:] - edges[:-1]).tolist(), rows, frequencies)
