"""Print for people and for machines. Users' text never controls the terminal."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime, tzinfo

import click

from retrieval.results import Results

# C0 and C1 controls, and the marks that reverse the direction of what follows.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SHOWN_CHARACTERS = 400


def printable(text: str) -> str:
    """On one line, with control characters spelt out."""
    line = re.sub(r"\s*[\n\r\t\u2028\u2029]\s*", " ", text)
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], line)


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def print_json(value: object) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, default=_plain)
    # JSON escapes C0 controls itself, so any newline left is its own layout.
    safe = _CONTROL.sub(lambda m: m[0] if m[0] == "\n" else f"\\u{ord(m[0]):04x}", text)
    click.echo(safe.encode())


def _plain(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


def print_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1
) -> None:
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.secho(printable(title), bold=True)
    for line in lines:
        cells = (
            cell.ljust(width) if at < text_columns else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        click.echo("  ".join(cells).rstrip())
    click.echo()


def print_hits(results: Results, zone: tzinfo) -> None:
    for rank, hit in enumerate(results, 1):
        memory, shown = hit.memory, hit.passage[:_SHOWN_CHARACTERS]
        if shown.strip() != hit.text.strip():
            shown += " [...]"
        facts = [f"id {hit.id}", f"relevance {hit.relevance:.2f}"]
        if memory.timestamp:
            facts.append(f"{memory.timestamp.astimezone(zone):%Y-%m-%d %H:%M}")
        if hit.id in results.rerank.added:
            facts.append("added by the reranker")
        click.echo(
            f"{rank:2}. " + printable(f"{memory.speaker}: {shown}" if memory.speaker else shown)
        )
        click.secho("    " + printable(", ".join(facts)), dim=True)
