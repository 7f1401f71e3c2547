"""python -m retrieval.eval.benchmark DATASETS WORK [--only NAME] [--postgres URL] [--plot FILE]"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import click
from retrieval.eval.benchmark import databases, scenarios
from retrieval.eval.benchmark.corpus import Corpus
from retrieval.eval.benchmark.lab import Lab
from retrieval.eval.benchmark.scenarios import Row
from retrieval.eval.tables import markdown

_SIZES = {"1k": 1000, "10k": 10_000, "100k": 100_000, "1m": 1_000_000}
_SCENARIOS: dict[str, Callable[[Lab], Iterator[Row]]] = {
    **{name: partial(scenarios.search, size=_SIZES[name]) for name in ("1k", "10k", "100k")},
    "filter": partial(scenarios.filtered, size=100_000),
    "add": partial(scenarios.add_then_search, small=1000, large=100_000),
    "1m": partial(scenarios.one_large_scope, smaller=100_000, size=1_000_000),
    "scopes": partial(scenarios.many_scopes, scopes=10_000, peer_size=1000),
    "embedding": partial(scenarios.with_embedding, size=1000, indexed=5000),
    "reranker": partial(scenarios.reranking, size=5000),
}
_COLUMNS = {
    "p50": "p50 ms",
    "p95": "p95 ms",
    "memsift": "memsift ms",
    "peer": "peer ms",
    "rate": "memories a second",
    "recall": "dense recall",
    "agreement": "as exact",
    "open_ms": "open and search ms",
    "resident_mb": "resident MB",
    "disk_mb": "disk MB",
}


def _table(rows: Sequence[Row]) -> str:
    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"

    keys = [key for key in _COLUMNS if any(key in row for row in rows)]
    cells = [[row["system"], *(cell(row.get(key)) for key in keys)] for row in rows]
    return markdown(["", *(_COLUMNS[key] for key in keys)], cells)


def _plot(results: Mapping[str, Sequence[Row]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    lines: dict[str, dict[int, float]] = {}
    for name, size in _SIZES.items():
        for row in results.get(name, []):
            # Of that scenario's two sizes, the larger comes last.
            lines.setdefault("memsift" if name == "1m" else row["system"], {})[size] = row["p50"]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        style = {"color": "black", "linewidth": 2.5} if name == "memsift" else {"linewidth": 1.2}
        axes.loglog(
            list(points), list(points.values()), marker="o", markersize=4, label=name, **style
        )
    axes.set(xlabel="memories in the scope", ylabel="p50 of a search without embedding, ms")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(color="#e4e4e4")
    figure.legend(loc="outside right center", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "memsift"}):
        figure.savefig(path, metadata={"Date": None})


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--only", multiple=True, type=click.Choice([*_SCENARIOS, "postgres"]))
@click.option("--postgres", metavar="URL", help="A database for the scenario of that name to fill.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw latency against size.")
def main(
    datasets: Path, work: Path, only: Sequence[str], postgres: str | None, plot: Path | None
) -> None:
    """DATASETS holds the public sets. WORK keeps about 7 GB of stores for the next run."""
    available = dict(_SCENARIOS)
    if postgres:
        available["postgres"] = partial(
            databases.side_by_side, url=postgres, scopes=10_000, large=100_000
        )
    elif "postgres" in only:
        raise click.UsageError("--only postgres needs --postgres URL.")
    os.environ |= {
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ANONYMIZED_TELEMETRY": "False",
        "LANCEDB_LOG": "error",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    work.mkdir(parents=True, exist_ok=True)
    lab, results = Lab(Corpus(datasets, work / "vectors.db"), work), {}
    for name in only or available:
        results[name] = list(available[name](lab))
        click.echo(f"### {name}\n\n{_table(results[name])}")
    if plot:
        _plot(results, plot)


if __name__ == "__main__":
    main()
