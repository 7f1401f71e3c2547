"""Fit the signals' weights with a softmax loss over each question's candidates."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence

import numpy as np
from retrieval.eval.fitting.examples import Example
from retrieval.eval.fitting.newton import minimise

from retrieval.core.arrays import Array
from retrieval.rank.weights import Weights

# What the manual promises, whatever the labels say: the newer of two like memories comes first,
# importance never counts against a memory, and a query gets the time and speaker that it asks for.
_BOUNDS = {
    "recency": (0.05, np.inf),
    "outdated": (-np.inf, -2.0),
    "importance": (0.1, np.inf),
    "in_period": (3.7, np.inf),
    "order_asked": (1.8, np.inf),
    "assistant_wanted": (0.0, np.inf),
    # Labelled sets seldom want a long text. A clear match must still win.
    "passages": (-1.0, np.inf),
}
# Most sets label no outdated answers, so they would teach that a change matters little. This holds
# only for the default embedder, since others are less often right about changes.
_CHANGE_BOUNDS = {"replaces": (0.75, np.inf), "replaced": (-np.inf, -2.75)}
# Wrong candidates further down than this hardly add to the loss.
_WRONG_CANDIDATES = 100
# An outdated answer does more harm than one that is beside the point, so it must lose by more.
_STALE_MARGIN = 2.0


def fit_signals(
    examples: Sequence[Example], prior: Mapping[str, float], pull: float, fixed: Container[str] = ()
) -> dict[str, float]:
    """Weights for the signals in `prior`, drawn towards it by `pull`. Others are ignored.

    A source counts by the square root of its size, so that no large one decides alone.
    """
    names, shipped = list(prior), Weights.shipped(True).signals
    usable = [_shortened(one) for one in examples if one.names and one.right.any()]
    if not usable:
        return dict(prior)
    sizes = Counter(one.source for one in usable)
    share = np.array([sizes[one.source] ** -0.5 for one in usable])
    loss = _Loss(usable, names, share / share.sum())
    bounds = _BOUNDS | (_CHANGE_BOUNDS if any(one.has_default_model for one in usable) else {})
    bounds |= {name: (prior[name], prior[name]) for name in names if name in fixed}
    low, high = np.array([bounds.get(name, (-np.inf, np.inf)) for name in names]).T
    start = np.array([shipped[name] for name in names])
    weights = minimise(loss, np.array(list(prior.values())), pull, low, high, start)
    return dict(zip(names, weights.tolist(), strict=True))


def _shortened(example: Example) -> Example:
    kept = example.right.copy()
    kept[:_WRONG_CANDIDATES] = True
    right, stale, values = example.right[kept], example.stale[kept], example.values[kept]
    return example._replace(right=right, stale=stale, values=values)


class _Loss:
    """Half for finding all of a question's evidence (recall), half for finding any (hit)."""

    def __init__(self, examples: Sequence[Example], names: list[str], share: Array) -> None:
        counts = np.array([len(one.right) for one in examples])
        self._starts = np.cumsum(counts) - counts
        self._owner = np.repeat(np.arange(len(examples)), counts)
        self._share = share
        self._values = np.zeros((counts.sum(), len(names)), np.float32)
        for start, one in zip(self._starts, examples, strict=True):
            own = [at for at, name in enumerate(one.names) if name in names]
            columns = [names.index(one.names[at]) for at in own]
            # Centred, which changes no ranking and keeps float32 sums accurate.
            values = one.values[:, own]
            self._values[start : start + len(one.right), columns] = values - values.mean(axis=0)
        self._right = np.concatenate([one.right for one in examples])
        self._margins = _STALE_MARGIN * np.concatenate([one.stale for one in examples])
        self._even = self._right / self._total(self._right.astype(float))[self._owner]

    def __call__(self, weights: Array) -> tuple[float, Array, Array]:
        values, owner, share = self._values, self._owner, self._share
        scores = values @ weights.astype(np.float32) + self._margins
        scores -= np.maximum.reduceat(scores, self._starts)[owner]
        chance = np.exp(np.maximum(scores, -200))
        totals, found = self._total(chance), self._total(chance * self._right)
        losses = np.log(totals) - (self._total(scores * self._even) + np.log(found)) / 2
        target = (self._even + chance * self._right / found[owner]) / 2
        chance /= totals[owner]
        gradient = ((chance - target) * share[owner]).astype(np.float32) @ values
        # The Hessian of the first term alone: an upper bound, and never indefinite.
        weighted = values * chance[:, None].astype(np.float32)
        means = self._total(weighted)
        weighted *= share[owner, None].astype(np.float32)
        hessian = weighted.T @ values - (means.T * share) @ means
        return float(share @ losses), gradient.astype(np.float64), hessian

    def _total(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts)
