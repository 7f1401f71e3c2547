"""From signals to scores."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from retrieval.arrays import Array

RRF_OFFSET = 60


class Scored(NamedTuple):
    rows: Array
    scores: Array
    names: list[str]
    shares: Array
    """What each signal in `names` adds to each score: a row a signal, a column a candidate."""

    def take(self, positions: Array) -> "Scored":
        shares = self.shares.take(positions, axis=1)
        return Scored(self.rows.take(positions), self.scores.take(positions), self.names, shares)

    def with_share(self, name: str, share: Array) -> "Scored":
        shares = self.shares.copy()
        shares[self.names.index(name)] = share
        return Scored(self.rows, np.add.reduce(shares), self.names, shares)

    def followed_by(self, other: "Scored") -> "Scored":
        theirs, none = dict(zip(other.names, other.shares, strict=True)), np.zeros(len(other.rows))
        added = np.array([theirs.get(name, none) for name in self.names])
        return Scored(
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.scores, other.scores]),
            self.names,
            np.hstack([self.shares, added.reshape(len(self.names), len(other.rows))]),
        )


def fuse(
    rows: Array, signals: Mapping[str, Array], weights: Mapping[str, float] | None = None
) -> Scored:
    """A score is the weighted sum of the signals. Without `weights`, each weighs 1."""
    shares = np.array(list(signals.values()), np.float64).reshape(len(signals), len(rows))
    if weights is not None:
        shares *= np.array([weights[name] for name in signals])[:, None]
    return Scored(rows, np.add.reduce(shares), list(signals), shares)


def reciprocal_ranks(ranking: Array, rows: Array) -> Array:
    """Each row's share in reciprocal rank fusion (Cormack et al., 2009); 0 if it is unranked."""
    if not len(ranking):
        return np.zeros(len(rows))
    order = ranking.argsort()
    places = order.take(ranking.searchsorted(rows, sorter=order), mode="clip")
    shares: Array = (ranking.take(places) == rows) / (RRF_OFFSET + 1 + places)
    return shares
