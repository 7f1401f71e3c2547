"""Fine-tune a cross-encoder on what the first stage gets wrong."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from rerank.recipe import Recipe
from rerank.training.network import Network, Pair
from rerank.training.pools import LabelledPool

_POOLS_PER_STEP = 8
_RIGHT, _WRONG = 3, 13
_WARMUP = 0.06
_TEACHER_TEMPERATURE = 2.0
# A large source is seen once an epoch, and a small one up to this many times.
_MOST_REPEATS = 3


class Schedule(NamedTuple):
    epochs: int = 2
    learning_rate: float = 1e-4
    seed: int = 0
    teacher_weight: float = 0.5


class _Group(NamedTuple):
    pairs: list[Pair]
    right: Any
    offsets: Any


def pairs_of(pool: LabelledPool, recipe: Recipe) -> list[Pair]:
    return [(pool.query, recipe.input_text(candidate)) for candidate in pool.candidates]


def fine_tune(
    network: Network,
    pools: Sequence[LabelledPool],
    recipe: Recipe,
    schedule: Schedule,
    taught: Mapping[Pair, float] | None = None,
) -> None:
    """The loss is a softmax over `recipe`'s blend, so the model learns only the residual.

    `taught` has a teacher's logits, for as many pairs as were worth its time.
    """
    chance = np.random.default_rng(schedule.seed)
    usable = [pool for pool in pools if any(pool.right) and not all(pool.right)]
    sizes = Counter(pool.source for pool in usable)
    repeats = {name: round(math.sqrt(max(sizes.values()) / size)) for name, size in sizes.items()}
    epoch = [pool for pool in usable for _ in range(min(repeats[pool.source], _MOST_REPEATS))]
    order = np.concatenate([chance.permutation(len(epoch)) for _ in range(schedule.epochs)])
    steps = np.array_split(order, math.ceil(len(order) / _POOLS_PER_STEP))

    # Words that the labels never use would be left behind by those that they do.
    network.model.get_input_embeddings().requires_grad_(False)
    trained = [parameter for parameter in network.model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(trained, schedule.learning_rate, fused=True)
    pace = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda at: min((at + 1) / (_WARMUP * len(steps)), 1 - at / len(steps))
    )
    for step in tqdm(steps, "training", disable=None, leave=False):
        groups = [_sample(epoch[at], recipe, chance) for at in step]
        logits = network.forward(
            [pair for group in groups for pair in group.pairs], rough=True
        ).cpu()
        losses = []
        for group, own in zip(groups, logits.split([len(g.pairs) for g in groups]), strict=True):
            losses.append(_ranking_loss(own, group))
            if taught:
                losses.append(schedule.teacher_weight * _teacher_loss(own, group, taught))
        (torch.stack(losses).sum() / len(groups)).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        pace.step()
        optimiser.zero_grad()
    network.round_weights()


def _sample(pool: LabelledPool, recipe: Recipe, chance: np.random.Generator) -> _Group:
    """A few right candidates, and wrong ones with odds that fall with their rank."""
    right, wrong = np.flatnonzero(pool.right), np.flatnonzero(np.logical_not(pool.right))
    odds = 1 / (wrong + 5)
    hard = chance.choice(wrong, min(_WRONG, len(wrong)), replace=False, p=odds / odds.sum())
    chosen = np.concatenate([chance.permutation(right)[:_RIGHT], hard])
    blend = recipe.blend[pool.mode]
    offsets = np.take(pool.first_stage, chosen) * blend.first_stage / blend.logit
    return _Group(
        [(pool.query, recipe.input_text(pool.candidates[at])) for at in chosen],
        torch.from_numpy(np.take(pool.right, chosen)),
        torch.from_numpy(offsets).float(),
    )


def _ranking_loss(logits: Any, group: _Group) -> Any:
    """Each right candidate against the wrong ones, and not against the other right ones."""
    blended = logits + group.offsets
    wrong = blended[~group.right].logsumexp(0)
    return torch.nn.functional.softplus(wrong - blended[group.right]).mean()


def _teacher_loss(logits: Any, group: _Group, taught: Mapping[Pair, float]) -> Any:
    known = [at for at, pair in enumerate(group.pairs) if pair in taught]
    wanted = torch.tensor([taught[group.pairs[at]] for at in known]) / _TEACHER_TEMPERATURE
    return -(wanted.softmax(0) * logits[known].log_softmax(0)).sum()
