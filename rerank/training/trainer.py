"""From labelled pools to a complete checkpoint folder."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch

from rerank.checkpoint import CheckpointError, write_manifest
from rerank.recipe import RECIPE_KEY, Blend, Floats, Recipe
from rerank.training.calibration import Scored, calibrate, outcomes
from rerank.training.loop import Schedule, fine_tune
from rerank.training.network import Network, write_json
from rerank.training.pools import LabelledPool

# A teacher is slow, so it sees only the top of each pool, and the right candidates.
_TAUGHT = 12
# During training, the first stage's lead of its best over its last candidate, in logits.
_FIRST_STAGE_SPREAD = {"memory": 5.0}
_WEAKER_SPREAD = 2.0


class Plan(NamedTuple):
    base: str
    """A hub id or folder of a BERT model."""
    teacher: str | None = None
    """A cross-encoder to distil."""
    schedule: Schedule = Schedule()
    ratios: Mapping[str, Blend] = {}
    """By mode, blends whose ratio is kept, so that calibration only scales them."""


def train(
    training: Sequence[LabelledPool],
    held_out: Sequence[LabelledPool],
    folder: Path,
    plan: Plan,
) -> dict[str, Any]:
    """Write the checkpoint, and return its run_meta.json."""
    if not any(pool.teaches for pool in training):
        raise ValueError("No training question has both right and wrong candidates in its pool.")
    torch.manual_seed(plan.schedule.seed)
    network = Network(plan.base)
    if not network.is_bert:
        raise CheckpointError(f"{plan.base} is not a BERT model, and only those can be trained.")
    network.add_token_types()
    start = starting_blends([*training, *held_out])
    taught = teach(plan.teacher, training) if plan.teacher else None
    fine_tune(network, training, start, plan.schedule, taught)

    scored = score_pools(network, held_out)
    blends = {
        mode: calibrate(
            [one for one in scored if one[0].mode == mode], blend, plan.ratios.get(mode)
        )
        for mode, blend in start.items()
    }
    recipe = Recipe(network.form, blends)
    meta = {
        "base_model": _public_name(plan.base),
        "teacher": plan.teacher and _public_name(plan.teacher),
        "training_questions": Counter(
            pool.source for pool in training if pool.mode == training[0].mode
        ),
        "schedule": plan.schedule._asdict(),
        RECIPE_KEY: recipe.to_json(),
        "held_out_note": "The network never saw these questions. The blends were chosen on them.",
        "held_out": outcomes(scored, recipe),
    }
    folder.mkdir(parents=True, exist_ok=True)
    network.write(folder)
    write_json(folder / "run_meta.json", meta)
    # The manifest goes last, so a folder that is cut short never verifies.
    write_manifest(folder)
    return meta


def starting_blends(pools: Sequence[LabelledPool]) -> dict[str, Blend]:
    """Each mode's scores have their own scale: RRF's are hundredths."""
    blends = {}
    for mode in dict.fromkeys(pool.mode for pool in pools):
        spread = median(float(np.ptp(one.first_stage or [0])) for one in pools if one.mode == mode)
        blends[mode] = Blend(
            1.0, round(_FIRST_STAGE_SPREAD.get(mode, _WEAKER_SPREAD) / (spread or 1), 3)
        )
    return blends


def teach(name: str, pools: Sequence[LabelledPool]) -> list[Floats]:
    """For each pool, the teacher's logits, with NaN for the candidates that it skipped."""
    teacher = Network(name)
    pairs = [pool.pairs(teacher.form) for pool in pools]
    worth_it = [
        pair
        for pool, own in zip(pools, pairs, strict=True)
        if pool.teaches
        for at, pair in enumerate(own)
        if at < _TAUGHT or pool.right[at]
    ]
    logits = teacher.score(worth_it, "teacher", rough=True)
    return [np.array([logits.get(pair, np.nan) for pair in own]) for own in pairs]


def score_pools(network: Network, pools: Sequence[LabelledPool]) -> list[Scored]:
    pairs = [pool.pairs(network.form) for pool in pools]
    logits = network.score([pair for own in pairs for pair in own], "held-out questions")
    return [
        (pool, np.array([logits[pair] for pair in own]))
        for pool, own in zip(pools, pairs, strict=True)
        if own
    ]


def _public_name(model: str) -> str:
    """A checkpoint may be shared, so it names no path of this machine."""
    return Path(model).resolve().name if Path(model).is_dir() else model
