"""Choose each mode's blend on held-out pools, and count what it does there."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from rerank.policy import swap
from rerank.recipe import Blend, Floats, Recipe
from rerank.settings import RerankSettings
from rerank.training.pools import LabelledPool

Scored = tuple[LabelledPool, Floats]
"""A pool with the model's logits."""

_K = 10
_DEFAULTS = RerankSettings()
_MODEL_SHARES = np.arange(0, 0.85, 0.05)
_SHARPNESSES = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0)
# Nobody notices a hit that was not added, and everybody one that was taken away.
_COST_OF_A_LOSS = 2.0
_UNTUNED_POOLS = 30


def calibrate(scored: Sequence[Scored], start: Blend, ratio: Blend | None = None) -> Blend:
    """For pools of one mode. With too few to tell, `start` stays.

    Unless `ratio` gives it, the ratio of the two weights is the one that puts the right memories
    highest. Then both are scaled, so that the default margin lets through the swaps that pay.
    """
    usable = [(pool, logits) for pool, logits in scored if any(pool.right) and len(logits) > _K]
    if len(usable) < _UNTUNED_POOLS:
        return start
    sizes = Counter(pool.source for pool, _ in usable)
    share = np.array([sizes[pool.source] ** -0.5 for pool, _ in usable])
    logits, first, right = np.zeros((3, len(usable), max(len(own) for _, own in usable)))
    absent = np.full(logits.shape, -np.inf)
    for row, (pool, own) in enumerate(usable):
        end = len(own)
        logits[row, :end], first[row, :end], right[row, :end] = own, pool.first_stage, pool.right
        absent[row, :end] = 0

    def reciprocal_ranks(blend: Blend) -> float:
        blended = blend.logit * logits + blend.first_stage * first + absent
        ranked = np.take_along_axis(right, np.argsort(-blended, kind="stable"), axis=1)
        return float(share @ (1 / (1 + ranked.argmax(axis=1))))

    ratios = [Blend(own, (1 - own) * start.first_stage) for own in _MODEL_SHARES.tolist()]
    best = ratio or max(ratios, key=reciprocal_ranks)

    def gain(blend: Blend) -> float:
        # Swaps that bring in or push out any evidence: several times as many as change a hit.
        tops = [_after_swap(pool, own, blend) for pool, own in usable]
        changes = [right[row, top].sum() - right[row, :_K].sum() for row, top in enumerate(tops)]
        return float(share @ np.minimum(changes, np.multiply(changes, _COST_OF_A_LOSS)))

    scaled = [Blend(round(best.logit * s, 3), round(best.first_stage * s, 3)) for s in _SHARPNESSES]
    return max(scaled, key=gain)


def outcomes(scored: Sequence[Scored], recipe: Recipe) -> dict[str, dict[str, dict[str, int]]]:
    """By mode and source, in questions: hits at 10 with one swap, and at 1 with reordering."""
    counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for pool, logits in scored:
        blend, before = recipe.blend[pool.mode], any(pool.right[:_K])
        after = any(pool.right[at] for at in _after_swap(pool, logits, blend))
        best = int(_scores(pool, logits, blend).argmax())
        counts[pool.mode][pool.source].update(
            questions=1,
            hits=int(before),
            added=int(after > before),
            lost=int(after < before),
            first_hits=int(pool.right[0]),
            first_hits_reordered=int(pool.right[best]),
        )
    return {mode: {name: dict(own) for name, own in by.items()} for mode, by in counts.items()}


def _scores(pool: LabelledPool, logits: Floats, blend: Blend) -> Floats:
    return Recipe(blend={pool.mode: blend}).scores(logits, pool.first_stage, pool.mode, _K)


def _after_swap(pool: LabelledPool, logits: Floats, blend: Blend) -> list[int]:
    scores = _scores(pool, logits, blend).tolist()
    return swap(scores, _K, _DEFAULTS.merge_margin, _DEFAULTS.max_replacements)
