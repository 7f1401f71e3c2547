"""`memsift train`."""

from pathlib import Path
from typing import Any

import click

from retrieval.api import MODES
from retrieval.cli import options
from retrieval.cli.evaluation import workbenches
from retrieval.cli.output import note, print_json, print_table
from retrieval.eval.tables import gain_cells
from retrieval.eval.training.pools import hold_out, mine, pools_of
from retrieval.system.libraries import require_extra

_output = click.option("--output", type=options.PATH, required=True, help="A new folder to write.")
_RATE = click.FloatRange(0, 1, min_open=True)


@click.group("train")
def train_command() -> None:
    """Train a model on labelled questions. Try `memsift tune` first: it takes seconds."""


@train_command.command("reranker")
@options.labelled_data
@_output
@click.option("--base", help="A BERT model's hub id or folder. Default: the shipped reranker.")
@click.option("--teacher", help="A larger cross-encoder to distil, by hub id or folder.")
@click.option("--epochs", type=click.IntRange(1), default=2, show_default=True)
@click.option("--learning-rate", "rate", type=_RATE, default=1e-4, show_default=True)
@options.embedder
@options.seed
@options.as_json
def reranker(
    output: Path,
    base: str | None,
    teacher: str | None,
    epochs: int,
    rate: float,
    embedder: str | None,
    seed: int,
    as_json: bool,
    **source: Any,
) -> None:
    """Write a verified checkpoint for TRANSFORMER_RERANK_MODEL_PATH.

    DATA is as for `memsift eval`. A quarter of it is held out, by scope where it has four.
    """
    _prepare(output)
    from rerank.checkpoint import read_verified, shipped_folder
    from rerank.training.loop import Schedule
    from rerank.training.trainer import Plan, train

    if base is None:
        read_verified(None)
    mined = [one for bench in workbenches(**source) for one in mine(bench, MODES, embedder)]
    training, held_out = map(pools_of, hold_out(mined, seed))
    plan = Plan(base or str(shipped_folder()), teacher, schedule=Schedule(epochs, rate, seed))
    meta = train(training, held_out, output, plan)
    if as_json:
        print_json(meta)
        return
    rows = [
        [mode, name, *map(str, counts.values())]
        for mode, sources in meta["held_out"].items()
        for name, counts in sources.items()
    ]
    counted = ["questions", "hits at 10", "added", "lost", "hits at 1", "if reordered"]
    header = ["over", "set", *counted]
    print_table("Held-out questions, on which the blend was chosen", header, rows, 2)
    note(f"To use it: EXPERIMENTAL_TRANSFORMER_RERANK=true TRANSFORMER_RERANK_MODEL_PATH={output}")


@train_command.command("embedder")
@options.labelled_data
@_output
@click.option("--base", default="sentence-transformers/all-MiniLM-L6-v2", show_default=True)
@click.option("--epochs", type=click.IntRange(1), default=2, show_default=True)
@click.option("--learning-rate", "rate", type=_RATE, default=2e-5, show_default=True)
@options.seed
@options.as_json
def embedder(
    output: Path, base: str, epochs: int, rate: float, seed: int, as_json: bool, **source: Any
) -> None:
    """Fine-tune a sentence-transformers model into a folder for `embedder=`.

    The last resort: every memory must then be embedded again.
    """
    _prepare(output)
    from retrieval.eval.training.embedder import train_embedder

    meta = train_embedder(list(workbenches(**source)), output, base, epochs, rate, seed)
    if as_json:
        print_json(meta)
        return
    rows = [
        [mode, *gain_cells(metric, **own)]
        for mode, metrics in meta["held_out"].items()
        for metric, own in metrics.items()
    ]
    header = ["mode", "", "trained is", "before", "after", "gain, with 95% interval"]
    print_table(f"{meta['held_out_questions']:,} held-out questions", header, rows, 3)


def _prepare(output: Path) -> None:
    """Fail before the long work, not after it."""
    require_extra("rerank", "Training")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise click.UsageError(f"--output {output} already holds something. Give a new folder.")
    output.mkdir(parents=True, exist_ok=True)
