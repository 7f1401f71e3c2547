"""python -m retrieval.eval.benchmark DATASETS WORK, which eval/README.md describes."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click
from retrieval.eval.benchmark import calls, hooks, models, report, scopes, searches
from retrieval.eval.benchmark.lab import FULL, TRIAL, Lab
from retrieval.eval.benchmark.report import Row

SCENARIOS: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "1k": lambda lab: searches.beside_peers(lab, lab.sizes.small),
    "100k": lambda lab: searches.beside_peers(lab, lab.sizes.large),
    "filter": searches.filtered,
    "1m": searches.one_huge_scope,
    "embedding": models.with_embedding,
    "context": calls.context_over_search,
    "threads": models.two_threads,
    "observe": calls.observing,
    "calls": calls.through_each_interface,
    "hook": hooks.prompting,
    "indexing": models.indexing,
    "scopes": scopes.many_scopes,
}


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(SCENARIOS), help="Run this scenario.")
@click.option("--postgres", metavar="URL", help="An empty database, for the scenario `scopes`.")
@click.option("--prepare", is_flag=True, help="Build the missing stores, and time nothing.")
@click.option("--trial", is_flag=True, help="Use tiny sizes, to see that everything runs.")
@click.option("--page", type=click.Path(exists=True, path_type=Path), help="Renew its tables.")
def main(
    datasets: Path,
    work: Path,
    only: Sequence[str],
    postgres: str | None,
    prepare: bool,
    trial: bool,
    page: Path | None,
) -> None:
    """DATASETS holds the public sets. WORK keeps about 5 GB of stores, and the latest results.

    The summary and the page cover every scenario that has results in WORK.
    """
    os.environ |= {
        "EXPERIMENTAL_TRANSFORMER_RERANK": "false",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "LANCEDB_LOG": "error",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    saved = work / ("trial-results" if trial else "results")
    saved.mkdir(parents=True, exist_ok=True)
    lab = Lab(datasets, work, TRIAL if trial else FULL, postgres)
    if prepare:
        lab.prepare()
        return
    if limits := [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        click.echo(f"Unset {' and '.join(limits)}, or the peers may be held back.\n", err=True)
    for name in only or SCENARIOS:
        with lab.cleanup:
            started, rows = time.monotonic(), list(SCENARIOS[name](lab))
        (saved / f"{name}.json").write_text(json.dumps(rows))
        click.echo(f"### {name} ({time.monotonic() - started:.0f} s)\n\n{report.table(rows)}")
    files = [file for name in SCENARIOS if (file := saved / f"{name}.json").exists()]
    tables = report.tables({file.stem: json.loads(file.read_text()) for file in files})
    click.echo(f"### summary\n\n{tables['summary']}")
    if page:
        report.paste(tables, page)


if __name__ == "__main__":
    main()
