"""The scenarios' rows as Markdown tables, in docs/speed.md's layout, and as a chart."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from retrieval.eval.tables import markdown

Row = dict[str, Any]
"""Either a system's figures, by the keys of _COLUMNS, or a `headline`."""

_COLUMNS = {
    "p50": "p50 ms",
    "p95": "p95 ms",
    "rate": "a second",
    "recall": "dense recall",
    "agreement": "as exact",
    "open_ms": "open and search ms",
    "resident_mb": "resident MB",
    "disk_mb": "disk MB",
}


def headline(work: str, result: str, bound: str, aim: str = "") -> Row:
    """A row of the summary. `bound` says what keeps the result from being better."""
    return {"headline": [work, result, aim, bound]}


def as_fast(ours: float, theirs: float, peer: str) -> str:
    """From two durations."""
    return f"{theirs / ours:.2f} times as fast as {peer}"


def tables(results: Mapping[str, Sequence[Row]]) -> dict[str, str]:
    """The summary, and then each scenario's table."""
    headlines = [row["headline"] for rows in results.values() for row in rows if "headline" in row]
    summary = markdown(["work", "memsift", "aim", "what bounds it"], headlines)
    return {"summary": summary} | {name: table(rows) for name, rows in results.items()}


def table(rows: Sequence[Row]) -> str:
    def cell(value: float | None) -> str:
        return "" if value is None else f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"

    keys = [key for key in _COLUMNS if any(key in row for row in rows)]
    cells = [[row["system"], *(cell(row.get(k)) for k in keys)] for row in rows if "system" in row]
    return markdown(["", *(_COLUMNS[key] for key in keys)], cells)


def paste(found: Mapping[str, str], page: Path) -> None:
    """Put each table under the page's comment `<!-- NAME -->`, in place of the one there."""
    text = page.read_text("utf-8")
    for name, own in found.items():
        if old := re.search(rf"<!-- {name} -->\n\n((?:\|.*\n)+)", text):
            text = text[: old.start(1)] + own + text[old.end(1) :]
    page.write_text(text, "utf-8")


def plot(results: Mapping[str, Sequence[Row]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    lines: dict[str, dict[int, float]] = {}
    for row in (row for rows in results.values() for row in rows if "size" in row):
        lines.setdefault(row["system"], {})[row["size"]] = row["p50"]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        style = {"color": "black", "linewidth": 2.5} if name == "memsift" else {"linewidth": 1.2}
        sizes, times = zip(*sorted(points.items()), strict=True)
        axes.loglog(sizes, times, marker="o", markersize=4, label=name, **style)
    axes.set(xlabel="memories in the scope", ylabel="p50 of a search without embedding, ms")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(color="#e4e4e4")
    figure.legend(loc="outside right center", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "memsift"}):
        figure.savefig(path, metadata={"Date": None})
