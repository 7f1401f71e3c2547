"""Print the table in docs/reranker.md: what a reranker does on data that it was not trained on.

python -m retrieval.eval.training.effect DATASETS WORK
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
from retrieval.eval.configuration import parse_configurations
from retrieval.eval.datasets.public import WRITTEN_SETS
from retrieval.eval.metrics import interval, measure
from retrieval.eval.runner import run
from retrieval.eval.tables import markdown
from retrieval.eval.training.shipped.sources import public_part
from retrieval.eval.workbench import Workbench

_SETS = ("chat-logs", "agent-turns", "prefeval", *WRITTEN_SETS)
_PLAIN_MODES, _PLAIN_SETS = ("rrf",), ("agent-turns", "locomo")
_HEADER = ["over", "set", "questions", "added / lost", "hit@10", "reordering: hit@1", "hit@10"]


class _Change(NamedTuple):
    """What happened to one question: 1 for a hit that was added, and -1 for one that was lost."""

    swapped_top: float
    reordered_first: float
    reordered_top: float


def _changes(bench: Workbench, mode: str) -> list[_Change]:
    configurations = parse_configurations([mode, f"{mode},rerank", f"{mode},reorder"], None)
    changes = []
    for answers in zip(*(one.answers for one in run(bench, configurations)), strict=True):
        if failure := next(
            (one.rerank for one in answers if one.rerank.status == "fallback"), None
        ):
            raise click.ClickException(f"The reranker did not run. {failure.reason}")
        off, swap, reorder = (measure(one.ranking, one.question.evidence, 10) for one in answers)
        changes.append(
            _Change(
                swap["hit@10"] - off["hit@10"],
                reorder["hit@1"] - off["hit@1"],
                reorder["hit@10"] - off["hit@10"],
            )
        )
    return changes


def _row(mode: str, name: str, changes: Sequence[_Change]) -> list[str]:
    swaps = [change.swapped_top for change in changes]
    points = [
        "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * end for end in interval(column)))
        for column in zip(*changes, strict=True)
    ]
    counts = [f"{len(changes):,}", f"{swaps.count(1)} / {swaps.count(-1)}"]
    return [f"`{mode}`", name, *counts, *points]


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
def main(datasets: Path, work: Path) -> None:
    """WORK keeps the vectors. TRANSFORMER_RERANK_MODEL_PATH names another checkpoint."""
    work.mkdir(parents=True, exist_ok=True)
    benches = {}
    for name in (*_SETS, *_PLAIN_SETS):
        part = public_part(datasets, name, held_out=True)
        if answerable := [question for question in part.questions if question.evidence]:
            benches[name] = Workbench(part, work / "vectors.db").asking(answerable)
    by_set = {name: _changes(benches[name], "memory") for name in _SETS}
    by_set["all of those"] = [change for changes in by_set.values() for change in changes]
    rows = [_row("memory", name, changes) for name, changes in by_set.items()]
    rows += [
        _row(mode, name, _changes(benches[name], mode))
        for mode in _PLAIN_MODES
        for name in _PLAIN_SETS
    ]
    click.echo(markdown(_HEADER, rows))


if __name__ == "__main__":
    main()
