"""The formulas of Okapi BM25 (Robertson and Zaragoza, 2009), with Lucene's IDF."""

import math
from typing import NamedTuple

import numpy as np

from retrieval.arrays import Array
from retrieval.kernel import compiled

K1 = 0.9
B = 0.4


class Found(NamedTuple):
    """The documents that have some terms, listed term by term."""

    counts: list[int]
    """How many documents have each term."""
    rows: Array
    frequencies: Array


def idf(matching: int, total: int) -> float:
    """Weight of a term found in `matching` of `total` documents; always positive."""
    # Without the added 1, a store's first document would score below zero.
    return math.log1p((total - matching + 0.5) / (matching + 0.5))


def bm25(
    found: Found, weights: list[float], bits: list[int], lengths: Array, average_length: float
) -> tuple[Array, Array]:
    """Each document's score, and the `bits` of the terms that it has.

    One occurrence in a document of average length earns a term's weight. No number of them earns
    more than K1 + 1 times that.
    """
    most = [weight * (K1 + 1) for weight in weights]
    return sum_terms(*found, most, bits, lengths, K1 * B / average_length, K1 * (1 - B))


@compiled
def sum_terms(
    counts: list[int],
    rows: Array,
    frequencies: Array,
    weights: list[float],
    bits: list[int],
    lengths: Array,
    slope: float,
    base: float,
    /,
) -> tuple[Array, Array]:
    scores, sets = np.zeros(len(lengths), np.float32), np.zeros(len(lengths), np.uint16)
    earned = np.array(weights, np.float32).repeat(counts) * frequencies
    np.add.at(scores, rows, earned / (lengths.take(rows) * slope + base + frequencies))
    # No two terms share a bit, so adding them is the same as `|`, and NumPy does it faster.
    np.add.at(sets, rows, np.array(bits, np.uint16).repeat(counts))
    return scores, sets
