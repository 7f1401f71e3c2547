"""From what the indexes found to one score for each candidate, in each mode."""

from typing import NamedTuple

import numpy as np

from retrieval.index.arrays import Array
from retrieval.rank.browsing import browse
from retrieval.rank.candidates import in_insertion_order, propose
from retrieval.rank.evidence import Evidence
from retrieval.rank.signals import measure
from retrieval.rank.weights import Weights

DEPTH = 100
"""How many candidates each index proposes, unless k is larger."""
RRF_OFFSET = 60

_NO_ROWS = np.empty(0, np.intp)


class Fused(NamedTuple):
    """Candidates in no order of merit. A score is the sum of its column of `shares`."""

    rows: Array
    scores: Array
    names: list[str]
    shares: Array


def fuse(
    evidence: Evidence, mode: str, depth: int, weights: Weights, only: Array | None = None
) -> Fused:
    """With `only`, what those rows score beside the candidates, whether or not they are any."""
    depth = max(depth, DEPTH)
    factors = None
    signals: dict[str, Array]
    if evidence.query.is_blank or not evidence.index.live:
        rows, signals = _NO_ROWS if only is None else only, {}
    elif mode != "memory":
        rows, signals = _without_priors(evidence, mode, depth, only)
    elif not evidence.query.has_topic:
        rows, signals = browse(evidence, depth, only)
    else:
        rows, signals = _with_priors(evidence, depth, only)
        factors = np.array([weights.signals[name] for name in signals])
    shares = np.array(list(signals.values()), np.float64).reshape(len(signals), len(rows))
    if factors is not None:
        shares *= factors[:, None]
    return Fused(rows, shares.sum(axis=0), list(signals), shares)


def _with_priors(
    evidence: Evidence, depth: int, only: Array | None
) -> tuple[Array, dict[str, Array]]:
    rows = propose(evidence, depth)
    if only is None:
        return rows, measure(evidence, rows) if len(rows) else {}
    rows = in_insertion_order(evidence.index, np.concatenate([rows, only]))
    places = (rows == only[:, None]).argmax(axis=1)
    return only, {name: values.take(places) for name, values in measure(evidence, rows).items()}


def _without_priors(
    evidence: Evidence, mode: str, depth: int, only: Array | None
) -> tuple[Array, dict[str, Array]]:
    meaning, rankings = evidence.meaning, {}
    if mode != "dense":
        rankings["keywords"] = evidence.keywords.best(evidence.eligible, depth)
    if mode != "lexical" and meaning:
        rankings["meaning"] = meaning.nearest(evidence.eligible, depth)
    found = np.concatenate([_NO_ROWS, *rankings.values()])
    rows = in_insertion_order(evidence.index, found) if only is None else only
    if mode == "lexical":
        return rows, {"keywords": evidence.keywords.scores.take(rows)}
    if mode == "dense":
        return rows, {"meaning": meaning.cosines(rows)} if meaning else {}
    return rows, {name: _reciprocal_ranks(ranking, rows) for name, ranking in rankings.items()}


def _reciprocal_ranks(ranking: Array, rows: Array) -> Array:
    """Each row's share in reciprocal rank fusion (Cormack et al., 2009); 0 if it is unranked."""
    if not len(ranking):
        return np.zeros(len(rows))
    order = ranking.argsort()
    places = order.take(ranking.searchsorted(rows, sorter=order), mode="clip")
    shares: Array = (ranking.take(places) == rows) / (RRF_OFFSET + 1 + places)
    return shares
