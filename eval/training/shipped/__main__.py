"""Train the shipped reranker. checkpoints/README.md describes the recipe.

python -m retrieval.eval.training.shipped DATASETS WORK
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.datasets.public import WRITTEN_SETS
from retrieval.eval.training.pools import mine, pools_of
from retrieval.eval.training.shipped.sources import HELD_OUT_SCOPES, example_parts, public_part
from retrieval.eval.workbench import Workbench

from rerank.recipe import Blend
from rerank.training.loop import Schedule
from rerank.training.pools import LabelledPool
from rerank.training.trainer import Plan, train
from retrieval.api import MODES, Mode

_PLAN = Plan(
    "cross-encoder/ms-marco-TinyBERT-L2-v2",
    schedule=Schedule(epochs=1, learning_rate=2.5e-4),
    # Over RRF, the held-out sets gain about as much from the swap at any ratio. Long chats between
    # named people need one that trusts the model. This was chosen on five of LoCoMo's ten chats.
    ratios={"rrf": Blend(logit=1, first_stage=40)},
)
_PLAIN_MODES = MODES[1:]


def _pools(parts: Iterable[Dataset], modes: Sequence[Mode], work: Path) -> list[LabelledPool]:
    benches = (Workbench(part, work / "vectors.db") for part in parts)
    return [pool for bench in benches for pool in pools_of(mine(bench, modes))]


def _training_pools(datasets: Path, work: Path) -> list[LabelledPool]:
    """Every question in the default mode, and every second one in one of the other three too."""
    parts = [public_part(datasets, name, held_out=False) for name in HELD_OUT_SCOPES]
    pools = _pools([*parts, *example_parts(held_out=False)], MODES, work)
    default, *plain = ([one for one in pools if one.mode == mode] for mode in MODES)
    return default + [one for at, own in enumerate(plain) for one in own[at :: 2 * len(plain)]]


def _held_out_pools(datasets: Path, work: Path) -> list[LabelledPool]:
    """The examples are hard on purpose, and would make the default mode's blend too bold."""
    names = (*HELD_OUT_SCOPES, *WRITTEN_SETS)
    parts = [public_part(datasets, name, held_out=True) for name in names]
    examples = example_parts(held_out=True)
    return _pools(parts, MODES, work) + _pools(examples, _PLAIN_MODES, work)


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
def main(datasets: Path, work: Path) -> None:
    """Writes WORK/checkpoint. WORK also keeps the vectors."""
    work.mkdir(parents=True, exist_ok=True)
    training, held_out = _training_pools(datasets, work), _held_out_pools(datasets, work)
    click.echo(json.dumps(train(training, held_out, work / "checkpoint", _PLAN), indent=2))


if __name__ == "__main__":
    main()
