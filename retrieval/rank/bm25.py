"""The formulas of Okapi BM25 (Robertson and Zaragoza, 2009), with Lucene's IDF."""

import math

from retrieval.core.arrays import Array

K1 = 0.9
B = 0.4


def idf(matching: int, total: int) -> float:
    """Weight of a term found in `matching` of `total` documents; always positive."""
    # Without the added 1, a store's first document would score below zero.
    return math.log1p((total - matching + 0.5) / (matching + 0.5))


def saturated(frequencies: Array, lengths: Array, average_length: float) -> Array:
    """The share of its IDF that a term earns by occurring so often in a document so long.

    One occurrence in a document of average length earns 1. No number of them earns over K1 + 1.
    """
    damping = lengths * (K1 * B / average_length) + K1 * (1 - B)
    shares: Array = frequencies * (K1 + 1) / (damping + frequencies)
    return shares
