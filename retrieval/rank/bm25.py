"""Okapi BM25 (Robertson and Zaragoza, 2009), with Lucene's IDF."""

import math
from typing import NamedTuple

import numpy as np

from retrieval.index.arrays import Array, run_starts
from retrieval.index.scope import ScopeIndex

K1 = 0.9
B = 0.4

# A set of query terms is an integer with a bit for each of the rarest so many.
_TERM_BITS = 10
_MEMBERS = (np.arange(1 << _TERM_BITS)[:, None] >> np.arange(_TERM_BITS) & 1).astype(np.float64)
_HIGHEST_BIT = np.array([number.bit_length() for number in range(1 << _TERM_BITS)])


class Matches(NamedTuple):
    """Parallel arrays: query term number `term` occurs `frequency` times in `unit`."""

    term: Array
    unit: Array
    frequency: Array


def idf(matching: Array, total: int) -> Array:
    """Weight of a term found in `matching` of `total` documents; always positive."""
    # Without the added 1, a store's first document would score below zero.
    weights: Array = np.log1p((total - matching + 0.5) / (matching + 0.5))
    return weights


def saturation(frequency: Array, relative_length: Array | float) -> Array:
    """1 for one occurrence in a document of average length, and never above K1 + 1."""
    saturated: Array = frequency * (K1 + 1) / (frequency + K1 * (1 - B) + K1 * B * relative_length)
    return saturated


class Keywords:
    """A query's terms in one scope's live memories."""

    def __init__(self, index: ScopeIndex, terms: list[str]) -> None:
        found = Matches(*index.postings.find(terms))
        is_split = len(index.passages) > len(index.rows)
        rows = index.passages["row"].take(found.unit) if is_split else found.unit
        if index.live < len(index.rows):
            alive = index.rows["alive"].take(rows)
            found, rows = Matches(*(column[alive] for column in found)), rows[alive]
        self.in_passages = self.in_rows = found
        if is_split and len(rows):
            starts = run_starts(found.term * len(index.rows) + rows)
            summed = np.add.reduceat(found.frequency, starts)
            self.in_rows = Matches(found.term[starts], rows[starts].astype(np.intp), summed)
        term, row, frequency = self.in_rows
        self.documents = np.bincount(term, minlength=len(terms))
        self.idf = idf(self.documents, index.live)
        self.norm = float(np.sqrt(np.square(self.idf).sum())) or 1.0
        """Divides scores into a scale that holds for any query and any size of scope."""
        relative = index.rows["length"].take(row) * (index.live / max(index.live_length, 1))
        self.shares = self.idf.take(term) * saturation(frequency, relative)
        """What each of `in_rows` adds to its row's score."""
        self.scores = np.bincount(row, self.shares, len(index.rows)).astype(np.float64, copy=False)
        """BM25 of every row."""
        self._rarest_possible = math.log1p(index.live / 1.5) or 1.0
        found_terms = np.flatnonzero(self.documents)
        self._tracked = found_terms[self.idf.take(found_terms).argsort(kind="stable")][-_TERM_BITS:]
        bits = np.zeros(len(terms))
        bits[self._tracked] = 1 << np.arange(len(self._tracked))
        self.term_sets = np.bincount(row, bits.take(term), len(index.rows)).astype(np.intp)
        """Which terms every row has. Sets combine with `|`."""
        tracked = self.idf.take(self._tracked)
        self._coverage = (
            _MEMBERS[: 1 << len(tracked), : len(tracked)] @ tracked / (self.idf.sum() or 1)
        )

    def coverage(self, term_sets: Array) -> Array:
        """The share of the query's IDF that each set holds."""
        return self._coverage.take(term_sets)

    def rarity(self, term_sets: Array) -> Array:
        """The IDF of each set's rarest term, where about 1 is a term of a single memory."""
        by_bit = np.concatenate([[0], self.idf.take(self._tracked) / self._rarest_possible])
        return by_bit.take(_HIGHEST_BIT.take(term_sets))
