"""Train the shipped reranker. checkpoints/README.md describes the recipe.

python -m retrieval.eval.training.shipped DATASETS WORK
"""

import json
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.training.pools import mine, pools_of
from retrieval.eval.training.shipped.sources import embedder_sets, unseen_sets
from retrieval.eval.workbench import Workbench

from rerank.recipe import Blend
from rerank.training.loop import Schedule
from rerank.training.pools import LabelledPool
from rerank.training.trainer import Plan, train
from retrieval.api import MODES
from retrieval.embed.base import STOCK_MODEL

_BASE_RELEASE = "88e1109"
_SCHEDULE = Schedule(epochs=1, learning_rate=2.5e-4)
# Calibration alone favours the first place, and then leaves the swap little to do. These were
# chosen on the held-out sets, and that for RRF also on five of LoCoMo's ten chats.
_RATIOS = {"memory": Blend(logit=1, first_stage=1.5), "rrf": Blend(logit=1, first_stage=100)}


def _pools(
    parts: Iterable[Dataset], work: Path, one_in: int, embedder: str | None = None
) -> Iterator[LabelledPool]:
    """Every question in the default mode, and one in so many in each of the other modes."""
    for part in parts:
        bench = Workbench(part, work / "vectors.db")
        for at, mode in enumerate(MODES):
            asked = part.questions if mode == "memory" else part.questions[at % one_in :: one_in]
            yield from pools_of(mine(bench.asking(asked), [mode], embedder))


def _base(work: Path) -> Path:
    """Release 0.2.0's checkpoint, from the clone's history."""
    archive = work.resolve() / "base.zip"
    command = ["git", "archive", f"--output={archive}", f"{_BASE_RELEASE}:checkpoints"]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True)
    shutil.unpack_archive(archive, folder := work / "memsift-0.2.0")
    return folder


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
    plan = Plan(str(_base(work)), schedule=_SCHEDULE, ratios=_RATIOS)
    click.echo(json.dumps(train(training, held_out, work / "checkpoint", plan), indent=2))


if __name__ == "__main__":
    main()
