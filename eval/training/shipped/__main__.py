"""Train the shipped reranker. checkpoints/README.md describes the recipe.

python -m retrieval.eval.training.shipped DATASETS WORK
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.training.pools import mine, pools_of
from retrieval.eval.training.shipped.sources import embedder_sets, unseen_sets
from retrieval.eval.workbench import Workbench

from rerank.training.loop import Schedule
from rerank.training.pools import LabelledPool
from rerank.training.trainer import Plan, train
from retrieval.api import MODES
from retrieval.embed.base import STOCK_MODEL

_PLAN = Plan(
    "cross-encoder/ms-marco-TinyBERT-L2-v2", schedule=Schedule(epochs=2, learning_rate=3e-4)
)
_BETWEEN_PEOPLE = ("friends", "messaging")


def _pools(
    parts: Iterable[Dataset], work: Path, one_in: int, embedder: str | None = None
) -> Iterator[LabelledPool]:
    """Every question in the default mode, and one in so many in each of the other modes."""
    for part in parts:
        bench = Workbench(part, work / "vectors.db")
        for at, mode in enumerate(MODES):
            # RRF knows nothing of who is speaking, so it has most to gain between named people.
            is_whole = mode == "memory" or (mode == "rrf" and part.name in _BETWEEN_PEOPLE)
            asked = part.questions if is_whole else part.questions[at % one_in :: one_in]
            yield from pools_of(mine(bench.asking(asked), [mode], embedder))


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
def main(datasets: Path, work: Path) -> None:
    """Writes WORK/checkpoint. WORK also keeps the vectors."""
    work.mkdir(parents=True, exist_ok=True)
    # The default embedder finds its own training questions too easy, so MiniLM searches for those.
    training = [*_pools(embedder_sets(), work, 12, STOCK_MODEL)]
    training += _pools(unseen_sets(datasets, held_out=False), work, 6)
    held_out = [*_pools(unseen_sets(datasets, held_out=True), work, 2)]
    click.echo(json.dumps(train(training, held_out, work / "checkpoint", _PLAN), indent=2))


if __name__ == "__main__":
    main()
