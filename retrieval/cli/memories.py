"""`memsift add`, `update`, `delete`, `forget`, `erase` and `purge`."""

import re
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import click

from retrieval.agent import MemoryApi
from retrieval.agent.retention import purge
from retrieval.agent.subjects import find_subject
from retrieval.cli import options
from retrieval.cli.output import counted, note, print_json, print_memories, printable, say
from retrieval.cli.stores import open_existing, open_memories
from retrieval.core.memory import Memory
from retrieval.core.where import parse_restriction
from retrieval.retriever import Retriever, store_of
from retrieval.store.reader import ScopeReader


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
        say(name)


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
    with open_existing(store, scope) as retriever:
        memory = retriever.update(memory_id, **changes, **cleared)
    if as_json:
        print_json(memory)
    else:
        note(f"Updated {memory_id}.")


@click.command("delete")
@click.argument("ids", nargs=-1, required=True)
@options.store_or_server
@options.scope
@options.deletion
def delete_command(ids: tuple[str, ...], store: str, scope: str, **how: Any) -> int:
    """Erase memories, and all that is derived from them. Exits with 1 if none of IDS exists."""
    with open_existing(store, scope) as retriever:
        count = retriever.delete(ids, **how)
    note(f"Erased {counted(count)} from scope {scope!r}.")
    return int(not count)


@click.command("forget")
@click.argument("query")
@options.store_or_server
@options.scope
@options.yes
def forget_command(query: str, store: str, scope: str, yes: bool) -> int:
    """List the memories about the subject QUERY, with their exchanges, and erase them.

    Doubtful ones are listed apart, and go only if you choose them. Exits with 1 if none goes.
    """
    with open_existing(store, scope) as retriever:
        about, near = find_subject(retriever, query)
        if not (about or near):
            held = retriever.count()
            nothing = f"None of the {counted(held)} of scope {scope!r} is about that."
            raise ValueError(nothing if held else options.empty_scope(scope))
        click.echo("To erase:" if about else "No memory is clearly about that.")
        print_memories(about, 1, retriever.timezone)
        if near:
            click.echo("\nPerhaps about it, and kept unless you choose them:")
            print_memories(near, len(about) + 1, retriever.timezone)
        if not (yes or sys.stdin.isatty()):
            raise ValueError("Nothing was erased, because there is no terminal to ask. Give --yes.")
        doomed = {str(one.id) for one in about}
        if near and not yes:
            extra = retriever.exchanges(_choose(near, len(about) + 1))
            extra = [one for one in extra if one.id not in doomed]
            print_memories(extra, len(about) + 1, retriever.timezone)
            doomed.update(str(one.id) for one in extra)
        is_agreed = doomed and (yes or click.confirm(f"Erase {counted(len(doomed))}?", err=True))
        # Only what was listed goes, so its exchanges are not looked for again.
        count = retriever.delete(doomed) if is_agreed else 0
    note(f"Erased {counted(count)} from scope {scope!r}.")
    if near and yes:
        note("To erase one that was kept, use `memsift delete --exchange ID`.")
    return int(not count)


def _choose(memories: Sequence[Memory], first: int) -> list[str]:
    numbered = {str(number): str(one.id) for number, one in enumerate(memories, first)}

    def read(answer: str) -> list[str]:
        if not (numbers := set(answer.replace(",", " ").split())) <= numbered.keys():
            raise click.UsageError(f"Give numbers from {first} to {first + len(memories) - 1}.")
        return [numbered[one] for one in numbers]

    question = "Which of these should go too? Give their numbers, or press Enter for none"
    return list(click.prompt(question, "", value_proc=read, show_default=False, err=True))


@click.command("erase")
@click.argument("scope")
@options.store_or_server
@options.filters
@options.deletion
@options.yes
def erase_command(scope: str, store: str, yes: bool, **how: Any) -> None:
    """Erase a whole SCOPE with its record of sources, or with a filter the memories that pass.

    Earlier backups and exports still hold what is erased.
    """
    where = options.take_filter(how)
    if where is None and any(how.values()):
        raise click.UsageError("--exchange and --keep-derived need a filter, such as --where.")
    with open_existing(store, scope) as retriever:
        if where is not None:
            parse_restriction(where, retriever.timezone)
        count = retriever.count(where)
        if not count and (where or not _may_have_record(retriever, scope)):
            passes_none = f"No memory of scope {scope!r} passes the filter."
            raise ValueError(passes_none if where else options.empty_scope(scope))
        if not yes:
            memories = counted(count) if where else f"the {counted(count)}"
            what = memories if count else "the record of sources"
            question = f"Erase {what} of {scope!r}{', with their exchanges' * how['exchange']}?"
            click.confirm(printable(question), abort=True, err=True)
        erased = retriever.delete_where(where, **how) if where else retriever.erase(scope)
    rest = f"Scope {scope!r} held no memories. Any record of its sources is erased."
    note(f"Erased {counted(erased)}." if count else rest)


def _age(text: str) -> timedelta:
    if not (found := re.fullmatch("([0-9]{1,4})([hdw])", text)):
        raise click.BadParameter("give hours, days or weeks, as in 12h, 30d or 8w.")
    return timedelta(hours=int(found[1]) * {"h": 1, "d": 24, "w": 7 * 24}[found[2]])


@click.command("purge")
@options.store_or_server
@click.option("--scope", multiple=True, help="Only this one. Default: every scope.")
@click.option(
    "--turns-older-than",
    type=_age,
    metavar="AGE",
    help="Also erase turns that are older than this, such as 30d. Pins and derived facts stay.",
)
@click.option("--dry-run", is_flag=True, help="Count them, and erase nothing.")
def purge_command(
    store: str, scope: tuple[str, ...], turns_older_than: timedelta | None, dry_run: bool
) -> None:
    """Erase the expired memories of every scope. It asks nothing, so cron can run it."""
    with open_existing(store, "default") as api:
        counts = [purge(api, name, turns_older_than, dry_run) for name in scope or api.scopes()]
    scopes = counted(sum(map(bool, counts)), "scope", "scopes")
    click.echo(f"{'Would erase' if dry_run else 'Erased'} {counted(sum(counts))} from {scopes}.")


def _may_have_record(retriever: MemoryApi, scope: str) -> bool:
    """A server does not tell an emptied scope from one that never was."""
    if not isinstance(retriever, Retriever):
        return True
    with store_of(retriever).database.reading() as db:
        return bool(ScopeReader(db, scope).key)
