"""python -m retrieval.eval.benchmark DATASETS WORK, which docs/speed.md describes."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import click
from retrieval.eval.benchmark import chats, databases, models, report, scenarios
from retrieval.eval.benchmark.corpus import Corpus
from retrieval.eval.benchmark.lab import FULL, TRIAL, Lab
from retrieval.eval.benchmark.report import Row

from retrieval.kernel import IS_COMPILED

_SCENARIOS: dict[str, Callable[[Lab], Iterator[Row]]] = {
    "1k": lambda lab: scenarios.search(lab, lab.sizes.small),
    "10k": lambda lab: scenarios.search(lab, lab.sizes.medium),
    "100k": lambda lab: scenarios.search(lab, lab.sizes.large),
    "filter": scenarios.filtered,
    "embedding": models.with_embedding,
    "threads": models.two_threads,
    "indexing": models.indexing,
    "add": scenarios.add_then_search,
    "observe": chats.observing,
    "1m": scenarios.one_huge_scope,
    "scopes": scenarios.many_scopes,
    "reranker": models.reranking,
}
_NAMES = [*_SCENARIOS, "postgres"]
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(_NAMES), help="Run only this scenario.")
@click.option("--postgres", metavar="URL", help="A database for the scenario of that name to fill.")
@click.option("--prepare", is_flag=True, help="Build or refresh the stores, and time nothing.")
@click.option("--trial", is_flag=True, help="Use tiny sizes, to see that everything runs.")
@click.option("--page", type=_FILE, help="Renew the tables of this copy of docs/speed.md.")
@click.option("--plot", type=_FILE, help="Draw latency against size.")
def main(
    datasets: Path,
    work: Path,
    only: Sequence[str],
    postgres: str | None,
    prepare: bool,
    trial: bool,
    page: Path | None,
    plot: Path | None,
) -> None:
    """DATASETS holds the public sets. WORK keeps about 6 GB of stores, and the latest results.

    The summary, the page and the plot cover every scenario that has results in WORK.
    """
    available = dict(_SCENARIOS)
    if postgres:
        available["postgres"] = partial(databases.side_by_side, url=postgres)
    elif "postgres" in only:
        raise click.UsageError("--only postgres needs --postgres URL.")
    os.environ |= {
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ANONYMIZED_TELEMETRY": "False",
        "LANCEDB_LOG": "error",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    saved = work / ("trial-results" if trial else "results")
    saved.mkdir(parents=True, exist_ok=True)
    lab = Lab(Corpus(datasets, work / "vectors.db"), work, TRIAL if trial else FULL)
    if prepare:
        scenarios.prepare(lab)
        if postgres:
            databases.filled_server(lab, postgres)
        return
    click.echo(f"Search kernel: {'compiled' if IS_COMPILED else 'NumPy'}.\n")
    if limits := [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        click.echo(f"Unset {' and '.join(limits)}, or the peers may be held back.\n", err=True)
    for name in only or available:
        started, rows = time.monotonic(), list(available[name](lab))
        (saved / f"{name}.json").write_text(json.dumps(rows))
        click.echo(f"### {name} ({time.monotonic() - started:.0f} s)\n\n{report.table(rows)}")
    files = {name: saved / f"{name}.json" for name in _NAMES}
    results = {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}
    tables = report.tables(results)
    click.echo(f"### summary\n\n{tables['summary']}")
    if page:
        report.paste(tables, page)
    if plot:
        report.plot(results, plot)


if __name__ == "__main__":
    main()
