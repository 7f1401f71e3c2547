"""The formulas of Okapi BM25 (Robertson and Zaragoza, 2009), with Lucene's IDF."""

import math

from retrieval.arrays import Array

K1 = 0.9
B = 0.4


def idf(matching: int, total: int) -> float:
    """Weight of a term found in `matching` of `total` documents; always positive."""
    # Without the added 1, a store's first document would score below zero.
    return math.log1p((total - matching + 0.5) / (matching + 0.5))


def saturation(frequency: Array, length: Array, average_length: float) -> Array:
    """1 for one occurrence in a document of average length, and never above K1 + 1."""
    saturated: Array = (
        frequency * (K1 + 1) / (length * (K1 * B / average_length) + K1 * (1 - B) + frequency)
    )
    return saturated
