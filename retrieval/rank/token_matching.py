"""Match a query to passages token by token (late interaction; Khattab and Zaharia, 2020)."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from retrieval.core.arrays import Array

# A least-squares line through the token scores of the labelled sets. It explains 73% of their
# variance within a pool.
_BASE, _BY_SIMILARITY, _BY_COVERAGE = 0.1, 0.57, 0.33
# A query's numbers are rounded to 32 levels, this many deviations apart. Signs alone would move a
# score by a third of the spread within a pool, and 16 levels still reorder close hits.
_LEVELS, _STEP = 32, 0.2
_PLANES = np.array([16, 8, 4, 2, 1], np.uint8)[:, None, None]


def token_scores(
    data: Sequence[bytes], vectors: Array, weights: Array, hamming: Callable[[Array, Array], Array]
) -> Array:
    """For each passage, the weighted mean over the query's tokens of each one's best match there.

    `data` are the signs of each passage's token vectors. A match is 1 if all the signs agree with
    those of a query's vector, and about 0 by chance. Its larger numbers count for more.

    Each bit of the query's levels is compared with the signs by `hamming` distance. That gives
    the product of the two without unpacking any. The sums are whole numbers, so equal passages tie.
    """
    (count, dimensions), middle = vectors.shape, (_LEVELS - 1) / 2
    steps = np.sqrt(np.vecdot(vectors, vectors))[:, None] * (_STEP / dimensions**0.5) + 1e-30
    levels = (vectors / steps).clip(-middle, middle)
    planes = np.packbits((levels + _LEVELS / 2).astype(np.uint8) & _PLANES, axis=2)
    width = planes.shape[2]
    signs = np.frombuffer(b"".join(data), np.uint8).reshape(-1, width)
    distances, *lower = hamming(planes.reshape(-1, width), signs).reshape(len(_PLANES), count, -1)
    for plane in lower:
        distances += distances
        distances += plane
    starts = np.fromiter(accumulate(map(len, data), initial=0), np.intp, len(data)) // width
    products = middle * dimensions - np.minimum.reduceat(distances, starts, axis=1)
    shares = weights / ((np.add.reduce(np.abs(levels), axis=1) + 1e-9) * sum(weights.tolist()))
    scores: Array = np.add.reduce(products * shares[:, None])
    return scores


def expected_scores(similarity: Array, coverage: Array) -> Array:
    """The token score that a passage with this cosine and these keywords usually has."""
    return _BASE + _BY_SIMILARITY * similarity + _BY_COVERAGE * coverage


def fill_in(expected: Array, positions: Array, measured: Array) -> Array:
    """`measured` at its positions, and `expected` for all other passages.

    The estimates are shifted by the mean error that they make on the measured passages. So a
    passage without token data is at no disadvantage against those that have it.
    """
    scores: Array = expected + np.add.reduce(measured - expected.take(positions)) / len(measured)
    scores[positions] = measured
    return scores
