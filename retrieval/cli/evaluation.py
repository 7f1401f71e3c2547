"""`memsift eval`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from retrieval.cli import options
from retrieval.cli.output import note, print_json, print_table
from retrieval.eval import gates, report, tables
from retrieval.eval.configuration import parse_configurations, standard
from retrieval.eval.datasets import load_dataset
from retrieval.eval.prompts import BUDGET
from retrieval.eval.runner import run
from retrieval.eval.summary import Json, summarise
from retrieval.eval.trec import write_trec
from retrieval.eval.workbench import Workbench

GATE_FAILED = 3


def workbenches(
    data: Sequence[Path], store: str | None, scope: str, split: str, cache: Path | None
) -> Iterator[Workbench]:
    """For the options of `options.labelled_data`."""
    for path in data:
        if store:
            yield Workbench.on_store(path, store, scope, cache)
        else:
            yield Workbench(load_dataset(path, split=split, scope=scope), cache)


def print_summary(summary: Json, *, details: bool = False, questions: bool = False) -> None:
    shown = [tables.overview(summary), *tables.main_tables(summary)]
    if details:
        shown += tables.details(summary)
    if questions:
        last = summary["runs"][-1]
        shown += [tables.questions(last, misses=False)] if last["comparison"] else []
        shown.append(tables.questions(last, misses=True))
    for table in shown:
        if table.rows:
            print_table(*table)
    for line in tables.remarks(summary):
        note(line)


@click.command("eval")
@options.labelled_data
@options.embedder
@options.top_k
@click.option(
    "--config",
    "specs",
    multiple=True,
    metavar="KEY=VALUE,...",
    help="Compare these instead; the first is the baseline. Keys: name, mode, embedder, "
    "dimensions, weights, rerank, checkpoint, sha256, margin, replacements, pool, reorder.",
)
@options.budget(click.IntRange(0), BUDGET, "Of the prompts.")
@click.option("--no-rerank", is_flag=True, help="Leave out the two reranked rows.")
@click.option("--limit", type=click.IntRange(1), help="Only the first so many questions.")
@click.option("--details", is_flag=True, help="Add categories, kinds of miss and a margin sweep.")
@click.option("--questions", is_flag=True, help="List what the last row added, lost and missed.")
@click.option("--report", "page", type=options.PATH, help="Write it all to one HTML file.")
@click.option("--trec", type=options.PATH, help="Write TREC runs and qrels into this folder.")
@click.option(
    "--fail-under", multiple=True, metavar="METRIC=VALUE", help="Exit with 3 if the last row is."
)
@click.option("--fail-if-worse", is_flag=True, help="Likewise, if it is significantly worse.")
@options.as_json
def eval_command(
    embedder: str | None,
    k: int,
    specs: Sequence[str],
    budget: int,
    no_rerank: bool,
    limit: int | None,
    details: bool,
    questions: bool,
    page: Path | None,
    trec: Path | None,
    fail_under: Sequence[str],
    fail_if_worse: bool,
    as_json: bool,
    **source: Any,
) -> int:
    """Compare ways of searching on labelled questions.

    DATA is a folder with memories.jsonl and questions.jsonl, a BEIR folder or zip, or the
    published JSON of LoCoMo, LongMemEval or HotpotQA.
    """
    floors = gates.parse_floors(fail_under, k)
    if page:
        options.check_writable(page, "--report")
    rerank = not no_rerank
    chosen = parse_configurations(specs, embedder) if specs else standard(embedder, rerank=rerank)
    if fail_if_worse and len(chosen) < 2:
        raise click.UsageError("--fail-if-worse needs two configurations.")
    summaries = []
    for whole in workbenches(**source):
        bench = whole.asking(whole.dataset.questions[:limit])
        runs = run(bench, chosen if specs else bench.possible(chosen), k, budget)
        summaries.append(summary := summarise(bench.dataset, runs, k, budget))
        if trec:
            write_trec(trec, summary, runs)
        if not as_json:
            print_summary(summary, details=details, questions=questions)
    if as_json:
        print_json({"datasets": summaries})
    if page:
        page.write_text(report.render(summaries), "utf-8")
    failed = [
        line for one in summaries for line in gates.failures(one, floors, not_worse=fail_if_worse)
    ]
    for line in failed:
        note(line)
    return GATE_FAILED if failed else 0
