"""The scenarios' rows as Markdown tables, in eval/README.md's layout."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from retrieval.eval.tables import markdown

Row = dict[str, Any]
"""Either a `headline`, or figures by their columns' titles. A row's name is under ""."""

P50, P95 = "p50 ms", "p95 ms"


def headline(work: str, result: str) -> Row:
    """A row of the summary."""
    return {"headline": [work, result]}


def as_fast(ours: float, theirs: float, peer: str) -> str:
    """From two durations."""
    return f"{theirs / ours:.2f} times as fast as {peer}"


def cost(whole: Row, part: Row) -> str:
    return f"{whole[P50] / part[P50]:.2f} times the cost"


def tables(results: Mapping[str, Sequence[Row]]) -> dict[str, str]:
    """The summary, and then each scenario's table."""
    headlines = [row["headline"] for rows in results.values() for row in rows if "headline" in row]
    summary = markdown(["work", "memsift"], headlines)
    return {"summary": summary} | {name: table(rows) for name, rows in results.items()}


def table(rows: Sequence[Row]) -> str:
    def cell(value: float | str) -> str:
        if isinstance(value, str):
            return value
        return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"

    named = sorted((row for row in rows if "" in row), key=lambda row: P50 not in row)
    titles = list(dict.fromkeys(title for row in named for title in row))
    return markdown(titles, [[cell(row.get(title, "")) for title in titles] for row in named])


def paste(found: Mapping[str, str], page: Path) -> None:
    """Put each table under the page's comment `<!-- NAME -->`, in place of the one there."""
    text = page.read_text("utf-8")
    for name, own in found.items():
        if not (old := re.search(rf"<!-- {name} -->\n\n((?:\|.*\n)+)", text)):
            raise ValueError(f"{page} has no table under <!-- {name} -->.")
        text = text[: old.start(1)] + own + text[old.end(1) :]
    page.write_text(text, "utf-8")
