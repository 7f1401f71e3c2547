"""From signals to scores."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from retrieval.core.arrays import Array

RRF_OFFSET = 60


class Scored(NamedTuple):
    rows: Array
    scores: Array
    weights: dict[str, float]
    """Of the signals that were measured."""
    signals: Array
    """A line for each of those, and a column for each of `rows`."""

    def take(self, positions: Array | slice) -> "Scored":
        rows, scores, weights, signals = self
        return Scored(rows[positions], scores[positions], weights, signals[:, positions])

    def correct(self, name: str, values: Array) -> None:
        """Give one signal other values, in place."""
        line = self.signals[list(self.weights).index(name)]
        self.scores[:] += self.weights[name] * (values - line)
        line[:] = values

    def with_signals(self, signals: Mapping[str, Array], weights: Mapping[str, float]) -> "Scored":
        _, scores, used, values = fuse(self.rows, signals, weights)
        lines = np.concatenate([self.signals, values])
        return Scored(self.rows, self.scores + scores, self.weights | used, lines)

    def followed_by(self, other: "Scored") -> "Scored":
        theirs = dict(zip(other.weights, other.signals, strict=True))
        added = [theirs.get(name, np.zeros(len(other.rows))) for name in self.weights]
        signals = np.hstack([self.signals, np.reshape(added, (len(added), len(other.rows)))])
        rows, scores = np.append(self.rows, other.rows), np.append(self.scores, other.scores)
        return Scored(rows, scores, self.weights, signals)

    def shares(self, position: int) -> dict[str, float]:
        """What each signal adds to one of the scores."""
        pairs = zip(self.weights.items(), self.signals[:, position].tolist(), strict=True)
        return {name: weight * value for (name, weight), value in pairs}


def fuse(
    rows: Array, signals: Mapping[str, Array], weights: Mapping[str, float] | None = None
) -> Scored:
    """A score is the weighted sum of the signals. Without `weights`, each weighs 1."""
    used = {name: weights[name] if weights else 1.0 for name in signals}
    values = np.array(list(signals.values()), np.float64).reshape(len(used), len(rows))
    # A matrix product rounds by position, so equal candidates would not tie.
    return Scored(rows, np.add.reduce(values * np.array([*used.values()])[:, None]), used, values)


def reciprocal_ranks(ranking: Array, rows: Array) -> Array:
    """Each row's share in reciprocal rank fusion (Cormack et al., 2009); 0 if it is unranked."""
    if not len(ranking):
        return np.zeros(len(rows))
    order = ranking.argsort()
    places = order.take(ranking.searchsorted(rows, sorter=order), mode="clip")
    shares: Array = (ranking.take(places) == rows) / (RRF_OFFSET + 1 + places)
    return shares
