"""`memsift tune`."""

from pathlib import Path
from typing import Any

import click

from retrieval.cli import options
from retrieval.cli.evaluation import workbenches
from retrieval.cli.output import note, print_json, print_table
from retrieval.engine.open_store import OpenStore
from retrieval.eval.fitting.tuner import MIN_UNRELATED, tune
from retrieval.eval.prompts import BUDGET
from retrieval.eval.tables import gain_cells, prompts
from retrieval.rank.relevance import THRESHOLD
from retrieval.write.writer import Writer


@click.command("tune")
@options.labelled_data
@options.embedder
@options.top_k
@options.seed
@click.option(
    "--output", type=options.PATH, help="Write the weights here, for Retriever(weights=)."
)
@click.option("--save", is_flag=True, help="Save them in --store, for all who open it afterwards.")
@options.as_json
def tune_command(
    embedder: str | None,
    k: int,
    seed: int,
    output: Path | None,
    save: bool,
    as_json: bool,
    **source: Any,
) -> None:
    """Fit the ranking, its threshold and the prompt to labelled questions.

    DATA is as for `memsift eval`. Questions without evidence teach the threshold.
    """
    if save and not source["store"]:
        raise click.UsageError("--save needs --store. To write a file, use --output.")
    if output:
        options.check_writable(output, "--output")
    weights, report = tune(workbenches(**source), embedder, k, seed)
    text = weights.to_json(f"{report['questions']} questions, starting from the shipped weights")
    if output:
        output.write_text(text, "utf-8")
    if save:
        with OpenStore(source["store"]) as opened:
            Writer(opened).save_weights(text)
    if as_json:
        print_json(report)
        return
    _print_report(report)
    if not (output or save):
        note("Nothing was saved. To keep these weights, run again with --output or --save.")


def _print_report(report: dict[str, Any]) -> None:
    rows = [
        gain_cells(metric, own["shipped"], own["tuned"], own["gain"])
        for metric, own in report["metrics"].items()
    ]
    title = f"{report['questions']:,} questions, each scored by weights fitted without it"
    print_table(title, ["", "tuned is", "shipped", "tuned", "gain, with 95% interval"], rows, 2)
    print_table(*prompts(f"Prompts, at a budget of {BUDGET:,}", report["context"]))
    if threshold := report["threshold"]:
        rows = [
            [name, f"{own['kept']:.0%}", f"{own['rejected']:.0%}"]
            for name, own in threshold.items()
        ]
        header = ["", "answer kept", "unrelated rejected"]
        print_table(f"At min_relevance={THRESHOLD}", header, rows)
    else:
        note(f"To tune the threshold too, add {MIN_UNRELATED} questions without evidence.")
