"""Print for people and for machines. Users' text never controls the terminal."""

import json
import re
from collections.abc import Sequence
from datetime import tzinfo

import click

from retrieval.core.memory import Memory
from retrieval.core.results import Results, for_json

# C0 and C1 controls, and the marks that reverse the direction of what follows.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SHOWN_CHARACTERS = 400


def printable(text: str) -> str:
    """On one line, with control characters spelt out."""
    line = re.sub(r"\s*[\n\r\t\u2028\u2029]\s*", " ", text)
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], line)


def without_controls(text: str) -> str:
    """Its lines and its length stay as they are, so a budget still holds."""
    return _CONTROL.sub(lambda match: match[0] if match[0] == "\n" else "\ufffd", text)


def counted(count: int, one: str = "memory", many: str = "memories") -> str:
    return f"{count:,} {one if count == 1 else many}"


def say(text: str) -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def print_json(value: object) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, default=for_json)
    # JSON escapes C0 controls itself, so any newline left is its own layout.
    safe = _CONTROL.sub(lambda m: m[0] if m[0] == "\n" else f"\\u{ord(m[0]):04x}", text)
    click.echo(safe.encode())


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


def print_hits(results: Results, zone: tzinfo, *, with_scope: bool = False) -> None:
    for rank, hit in enumerate(results, 1):
        facts = [f"scope {hit.memory.scope}"] * with_scope + [f"relevance {hit.relevance:.2f}"]
        if hit.id in results.rerank.added:
            facts.append("added by the reranker")
        _print_memory(rank, hit.memory, hit.passage, facts, zone)


def print_memories(memories: Sequence[Memory], first: int, zone: tzinfo) -> None:
    for number, memory in enumerate(memories, first):
        facts = [f"supersedes {memory.supersedes}"] if memory.supersedes else []
        _print_memory(number, memory, memory.text, facts, zone)


def _print_memory(
    number: int, memory: Memory, passage: str, facts: Sequence[str], zone: tzinfo
) -> None:
    shown = passage[:_SHOWN_CHARACTERS]
    if shown.strip() != memory.text.strip():
        shown += " [...]"
    said = f"{memory.speaker}: {shown}" if memory.speaker else shown
    click.echo(f"{number:2}. {printable(said)}")
    when = [f"{memory.timestamp.astimezone(zone):%Y-%m-%d %H:%M}"] if memory.timestamp else []
    marks = ["pinned"] * memory.pinned + [f"#{tag}" for tag in memory.tags]
    click.secho("    " + printable(", ".join([f"id {memory.id}", *when, *marks, *facts])), dim=True)
