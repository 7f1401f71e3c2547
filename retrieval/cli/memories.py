"""`memsift add`, `update`, `delete` and `erase`."""

import sys
from typing import Any

import click

from retrieval.cli import options
from retrieval.cli.output import counted, note, print_json, printable
from retrieval.cli.stores import open_existing, open_memories
from retrieval.where import parse_restriction


@click.command("add")
@click.argument("text")
@options.store_or_server
@options.scope
@click.option("--id", help="Replaces the memory with this id, if there is one.")
@options.memory_fields
@options.timezone
@options.embedder
@options.as_json
def add_command(
    text: str, store: str, timezone: str | None, embedder: str | None, as_json: bool, **fields: Any
) -> None:
    """Store one memory and print its id.

    With - as TEXT, read it from standard input. Without --timestamp, it happened now.
    """
    with open_memories(store, timezone=timezone, embedder=embedder, rerank=False) as retriever:
        name = retriever.add(_text(text), **_given(fields))
    if as_json:
        print_json({"id": name})
    else:
        click.echo(printable(name))


def _text(argument: str) -> str:
    if argument != "-":
        return argument
    return sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, ())}


@click.command("update")
@click.argument("memory_id", metavar="ID")
@options.store_or_server
@options.scope
@click.option("--text", help="With -, read it from standard input.")
@options.memory_fields
@click.option("--clear", metavar="FIELD", multiple=True, help="Empty a field, such as expires-at.")
@options.as_json
def update_command(
    memory_id: str, store: str, scope: str, clear: tuple[str, ...], as_json: bool, **fields: Any
) -> None:
    """Correct a mistake in the memory ID. Other fields stay as they are.

    If a fact has changed, keep its history: `memsift add TEXT --supersedes ID`.
    """
    changes, cleared = _given(fields), {name.replace("-", "_"): None for name in clear}
    if not (changes or cleared):
        raise click.UsageError("Give what to change, as in --text 'The right words'.")
    if wrong := cleared.keys() - (fields.keys() - changes.keys() - {"text"}):
        raise click.UsageError(
            f"--clear takes an optional field that is not set too, not {min(wrong)!r}."
        )
    if "text" in changes:
        changes["text"] = _text(changes["text"])
    with open_existing(store) as retriever:
        memory = retriever.update(memory_id, scope=scope, **changes, **cleared)
    if as_json:
        print_json(memory)
    else:
        note(f"Updated {memory_id}.")


@click.command("delete")
@click.argument("ids", nargs=-1, required=True)
@options.store_or_server
@options.scope
def delete_command(ids: tuple[str, ...], store: str, scope: str) -> int:
    """Erase memories, and all that is derived from them. Exits with 1 if none of IDS exists."""
    with open_existing(store) as retriever:
        count = retriever.delete(ids, scope=scope)
    note(f"Erased {counted(count)} from scope {scope!r}.")
    return int(not count)


@click.command("erase")
@click.argument("scope")
@options.store_or_server
@options.filters
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase_command(scope: str, store: str, yes: bool, **filters: Any) -> None:
    """Erase a whole SCOPE, or with a filter the part of it that passes.

    Earlier backups and exports still hold what is erased.
    """
    where = options.take_filter(filters)
    with open_existing(store) as retriever:
        if where is not None:
            parse_restriction(where, retriever.timezone)
        if not (count := retriever.count(where, scope=scope)):
            passes_none = f"No memory of scope {scope!r} passes the filter."
            raise ValueError(passes_none if where else options.empty_scope(scope))
        if not yes:
            question = f"Erase {'' if where else 'the '}{counted(count)} of {scope!r}?"
            click.confirm(printable(question), abort=True, err=True)
        erased = retriever.delete_where(where, scope=scope) if where else retriever.erase(scope)
        note(f"Erased {counted(erased)}.")
