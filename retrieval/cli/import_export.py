"""`memsift import` and `export`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from retrieval.cli import options
from retrieval.cli.output import counted, note, print_json, say
from retrieval.formats import ImportSummary, export_file, import_file
from retrieval.formats.exporter import Format, spooled
from retrieval.retriever import Retriever
from retrieval.store.base import NoStoreError

_SCOPES_SHOWN = 10


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@options.store
@options.once("--scope", help="Put everything there. Default: an item's own, or 'default'.")
@click.option("--column", "columns", multiple=True, metavar="FIELD=NAME", help="As in text=Body.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 03/04/2025.")
@click.option("--encoding", help="For text that is neither UTF-8 nor UTF-16, such as cp1252.")
@options.timezone
@options.embedder
@click.option("--again", is_flag=True, help="Take everything afresh, even what you have deleted.")
@click.option("--replace", is_flag=True, help="Let a table's ids replace another source's texts.")
@click.option("--sync", is_flag=True, help="Remove the memories of files that have gone.")
@options.keep_secrets
@click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")
@options.as_json
def import_command(
    path: Path,
    store: str,
    columns: Sequence[str],
    timezone: str | None,
    embedder: str | None,
    mask_secrets: bool,
    dry_run: bool,
    as_json: bool,
    **reading: Any,
) -> int:
    """Import a file, folder or zip. Running it again takes only what has changed.

    It reads JSON, JSON Lines, CSV, text, Markdown, Google Keep, and the exports of ChatGPT,
    Claude, WhatsApp, Telegram, Slack, Discord and Messenger. It also reads the transcripts of
    Claude Code, Codex and Gemini CLI, messages from OpenAI, LangChain and ShareGPT, and the
    memories of mem0 and MCP's memory server. It exits with 1 if it finds and removes nothing.
    """
    if wrong := [one for one in columns if "=" not in one]:
        raise click.UsageError(f"--column takes FIELD=NAME, as in text={wrong[0]}.")
    chosen = dict(one.split("=", 1) for one in columns)
    opening = partial(
        Retriever,
        scope=options.current_project() or "default",
        timezone=timezone,
        embedder=options.embedder_choice(embedder),
        rerank=False,
        mask_secrets=mask_secrets,
    )
    try:
        retriever = opening(store=store, read_only=dry_run and store != ":memory:")
    except NoStoreError:
        retriever = opening()
    with retriever:
        summary = import_file(
            retriever, path, columns=chosen, dry_run=dry_run, progress=True, **reading
        )
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary, dry_run)
    if summary.scopes or summary.removed:
        return 0
    note(f"memsift: {path} holds no memory that can be imported.")
    return 1


def _print_summary(summary: ImportSummary, dry_run: bool) -> None:
    counts = f"{summary.added:,} added, {summary.replaced:,} replaced"
    counts += f", {summary.unchanged:,} unchanged"
    counts += f", {summary.removed:,} removed" * bool(summary.removed)
    lines = [f"{counts}, {sum(summary.skipped.values()):,} skipped{' (a dry run)' * dry_run}"]
    if summary.gone:
        lines.append(f"{counted(summary.gone)} from files that have gone; --sync removes them")
    lines += [f"read {count:,} file(s) as {kind}" for kind, count in summary.formats.items()]
    scopes = list(summary.scopes.items())
    lines += [f"{count:,} in scope {name!r}" for name, count in scopes[:_SCOPES_SHOWN]]
    if len(scopes) > _SCOPES_SHOWN:
        lines.append(f"and {len(scopes) - _SCOPES_SHOWN:,} more scopes")
    if summary.undated:
        lines.append(f"{summary.undated:,} without a time, which no date in a query will find")
        if summary.formats.keys() & {"CSV", "JSON"}:
            lines.append("    If a column has it, import again with --column timestamp=NAME.")
    for label, counted_by_reason in (("skipped", summary.skipped), ("check", summary.warnings)):
        for reason, count in counted_by_reason.items():
            lines.append(f"{label} {count:,}: {reason}")
            lines += [f"    {one}" for one in summary.examples[reason][:3]]
    for line in lines:
        say(line)


@click.command("export")
@click.argument("path", default="-", type=click.Path(allow_dash=True))
@options.store
@options.once("--scope", help="Only this one. Default: all.")
@click.option("--format", type=click.Choice(["jsonl", "csv"]), help="Default: by PATH's ending.")
def export_command(path: str, store: str, scope: str | None, format: Format | None) -> None:
    """Write the memories to PATH, or to standard output. JSON Lines imports back without loss."""
    with Retriever(store=store, read_only=True, rerank=False) as retriever:
        if scope is not None and not retriever.count(scope=scope):
            raise ValueError(options.empty_scope(scope))
        if path == "-":
            file, count = spooled(retriever, scope, format or "jsonl")
            with file:
                while piece := file.read(1 << 18):
                    click.echo(piece.encode(), nl=False)
        else:
            count = export_file(retriever, path, scope=scope, format=format)
    note(f"Exported {counted(count)}.")
