"""Match a query to passages token by token (late interaction; Khattab and Zaharia, 2020)."""

import numpy as np

from retrieval.arrays import Array
from retrieval.kernel import compiled

# A least-squares line through the token scores of the labelled sets. It explains 73% of their
# variance within a pool.
_BASE, _BY_SIMILARITY, _BY_COVERAGE = 0.1, 0.57, 0.33


@compiled
def token_scores(bits: list[bytes | None], vectors: Array, weights: Array, /) -> Array:
    """For each passage, the weighted mean over the query's tokens of each one's best match there.

    `bits` are the signs of each passage's token vectors. A match is 1 if all the signs agree with
    the query token's, and about 0 by chance. A passage without token data gets NaN. `vectors` are
    float32, and `weights` float64.
    """
    width = -(-vectors.shape[1] // 8)
    sound = [one if one and not len(one) % width else b"" for one in bits]
    counts = np.array([len(one) // width for one in sound])
    scores, present = np.full(len(bits), np.nan), counts > 0
    if present.any():
        packed = np.frombuffer(b"".join(sound), np.uint8).reshape(-1, width)
        signs = np.unpackbits(packed, axis=1, count=vectors.shape[1]).astype(np.float32)
        # With whole numbers the sums are exact, so equal passages tie wherever they stand.
        levels = np.rint(vectors * (1024 / np.abs(vectors).max(axis=1, keepdims=True)))
        best = np.maximum.reduceat(signs @ levels.T, (counts.cumsum() - counts)[present])
        matches = (2 * best - levels.sum(axis=1)) / np.abs(levels).sum(axis=1)
        scores[present] = (matches * weights).sum(axis=1) / weights.sum()
    return scores


def expected_scores(similarity: Array, coverage: Array) -> Array:
    """The token score that a passage with this cosine and these keywords usually has."""
    return _BASE + _BY_SIMILARITY * similarity + _BY_COVERAGE * coverage


def fill_in(expected: Array, positions: Array, measured: Array) -> Array:
    """`measured` at its positions, and `expected` for all other passages.

    The estimates are shifted by the mean error that they make on the measured passages. So a
    passage without token data is at no disadvantage against those that have it.
    """
    if np.count_nonzero(unknown := np.isnan(measured)):
        positions, measured = positions[~unknown], measured[~unknown]
    if not len(measured):
        return expected
    scores: Array = expected + np.add.reduce(measured - expected.take(positions)) / len(measured)
    scores[positions] = measured
    return scores
