"""Minimise a smooth convex loss of a few dozen weights, within bounds."""

from collections.abc import Callable

import numpy as np

from retrieval.core.arrays import Array

Objective = Callable[[Array], tuple[float, Array, Array]]
"""From weights to the loss, its gradient and its Hessian."""

_STEPS = 50
_TOLERANCE = 1e-6


def logistic_loss(values: Array, labels: Array, share: Array) -> Objective:
    """With a row of `values` for each label, which counts by its `share`."""

    def loss(weights: Array) -> tuple[float, Array, Array]:
        logits = values @ weights
        chance = np.exp(-np.logaddexp(0, -logits))
        return (
            share @ (np.logaddexp(0, logits) - labels * logits),
            (share * (chance - labels)) @ values,
            (values.T * (share * chance * (1 - chance))) @ values,
        )

    return loss


def minimise(
    objective: Objective, prior: Array, pull: float, low: Array, high: Array, start: Array
) -> Array:
    """Projected Newton steps, with a ridge of strength `pull` around `prior`.

    A good `start` saves steps, and does not change the result.
    """

    def penalised(weights: Array) -> tuple[float, Array, Array]:
        loss, gradient, hessian = objective(weights)
        away = weights - prior
        return (
            loss + pull / 2 * away @ away,
            gradient + pull * away,
            hessian + pull * np.eye(len(away)),
        )

    weights = start.clip(low, high)
    loss, gradient, hessian = penalised(weights)
    for _ in range(_STEPS):
        free = ~((weights <= low) & (gradient > 0) | (weights >= high) & (gradient < 0))
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if step @ gradient < _TOLERANCE:
            break
        for size in 0.5 ** np.arange(12):
            tried = (weights - size * step).clip(low, high)
            if (found := penalised(tried))[0] < loss:
                weights, (loss, gradient, hessian) = tried, found
                break
        else:
            break
    return weights
