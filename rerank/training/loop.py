"""Fine-tune a cross-encoder on what the first stage gets wrong."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from rerank.recipe import Blend, Floats
from rerank.training.network import Network
from rerank.training.pools import LabelledPool, Pair

_POOLS_PER_STEP = 8
_RIGHT, _WRONG = 2, 10
_WARMUP = 0.06
_TEACHER_TEMPERATURE = 2.0
# A large source is seen once an epoch, and a small one up to this many times.
_MOST_REPEATS = 2
_TRUST_RATE = 0.02
# A penalty on the spread of a pool's logits, so that the model departs from the first stage little.
_MODESTY = 0.01


class Schedule(NamedTuple):
    epochs: int = 2
    learning_rate: float = 1e-4
    seed: int = 0
    teacher_weight: float = 0.5


class _Group(NamedTuple):
    """Some candidates of one pool."""

    pairs: list[Pair]
    right: Any
    first_stage: Any
    taught: Any


def fine_tune(
    network: Network,
    pools: Sequence[LabelledPool],
    blends: Mapping[str, Blend],
    schedule: Schedule,
    taught: Sequence[Floats] | None = None,
) -> None:
    """The loss is a softmax over logit plus first-stage score, so the model learns the residual.

    `taught` has a teacher's logits for each pool, with NaN for the candidates that it skipped.
    """
    chance = np.random.default_rng(schedule.seed)
    steps = _steps(pools, schedule.epochs, chance)

    # How far the first stage is trusted is learned for each source. With one weight for all, a
    # source of hard examples would teach the model to contradict the first stage everywhere.
    kinds = sorted({(pool.source, pool.mode) for pool in pools})
    log_trust = torch.zeros(len(kinds), requires_grad=True)
    # Words that the labels never use would be left behind by those that they do.
    network.model.get_input_embeddings().requires_grad_(False)
    trained = [parameter for parameter in network.model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(
        [{"params": trained}, {"params": [log_trust], "lr": _TRUST_RATE}],
        schedule.learning_rate,
        fused=True,
    )
    pace = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda at: min((at + 1) / (_WARMUP * len(steps)), 1 - at / len(steps))
    )
    for step in tqdm(steps, "training", disable=None, leave=False):
        groups = [_sample(pools[at], taught[at] if taught else None, chance) for at in step]
        logits = network.forward([pair for group in groups for pair in group.pairs], rough=True)
        by_group = logits.cpu().split([len(group.pairs) for group in groups])
        losses = []
        for at, group, own in zip(step, groups, by_group, strict=True):
            source, mode = pools[at].source, pools[at].mode
            trust = blends[mode].first_stage * log_trust[kinds.index((source, mode))].exp()
            losses.append(_ranking_loss(own + trust * group.first_stage, group.right))
            losses.append(_MODESTY * own.var())
            if group.taught is not None:
                losses.append(schedule.teacher_weight * _teacher_loss(own, group.taught))
        (torch.stack(losses).sum() / len(groups)).backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        pace.step()
        optimiser.zero_grad()
    network.round_weights()


def _steps(pools: Sequence[LabelledPool], epochs: int, chance: np.random.Generator) -> list[Any]:
    """For each step, the positions of its pools."""
    usable = [at for at, pool in enumerate(pools) if pool.teaches]
    sizes = Counter(pools[at].source for at in usable)
    repeats = {name: round(math.sqrt(max(sizes.values()) / size)) for name, size in sizes.items()}
    epoch = [at for at in usable for _ in range(min(repeats[pools[at].source], _MOST_REPEATS))]
    order = np.concatenate([chance.permutation(epoch) for _ in range(epochs)])
    return np.array_split(order, math.ceil(len(order) / _POOLS_PER_STEP))


def _sample(pool: LabelledPool, taught: Floats | None, chance: np.random.Generator) -> _Group:
    """A few right candidates, and wrong ones with odds that fall with their rank."""
    right, wrong = np.flatnonzero(pool.right), np.flatnonzero(np.logical_not(pool.right))
    odds = 1 / (wrong + 5)
    hard = chance.choice(wrong, min(_WRONG, len(wrong)), replace=False, p=odds / odds.sum())
    chosen = np.concatenate([chance.permutation(right)[:_RIGHT], hard])
    pairs = pool.pairs("conversation")
    return _Group(
        [pairs[at] for at in chosen],
        torch.from_numpy(np.take(pool.right, chosen)),
        torch.from_numpy(np.take(pool.first_stage, chosen)).float(),
        None if taught is None else torch.from_numpy(taught[chosen]).float(),
    )


def _ranking_loss(blended: Any, right: Any) -> Any:
    """Each right candidate against the wrong ones, and not against the other right ones."""
    return torch.nn.functional.softplus(blended[~right].logsumexp(0) - blended[right]).mean()


def _teacher_loss(logits: Any, taught: Any) -> Any:
    known = ~taught.isnan()
    return -((taught[known] / _TEACHER_TEMPERATURE).softmax(0) * logits[known].log_softmax(0)).sum()
