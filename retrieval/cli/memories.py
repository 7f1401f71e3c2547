"""`memsift add`, `search`, `explain`, `delete` and `erase`."""

import sys
from typing import Any

import click

from retrieval.cli import options
from retrieval.cli.output import note, print_hits, print_json, printable
from retrieval.memory import MEMORY_TYPES
from retrieval.retriever import Retriever


@click.command("add")
@click.argument("text")
@options.store
@options.scope
@click.option("--id", help="Replaces the memory with this id, if there is one.")
@click.option("--timestamp", metavar="TIME", help="When it happened. Default: now.")
@click.option("--speaker")
@click.option("--session", help="Its conversation or document.")
@click.option("--type", type=click.Choice(MEMORY_TYPES))
@click.option("--importance", type=float, help="From 0 to 1.")
@click.option("--metadata", type=options.JSON_OBJECT)
@click.option("--expires-at", metavar="TIME")
@click.option("--supersedes", metavar="ID", help="The memory that this one makes outdated.")
@click.option("--derived-from", metavar="ID", multiple=True)
@options.timezone
@options.embedder
@options.as_json
def add_command(
    text: str, store: str, timezone: str | None, embedder: str | None, as_json: bool, **fields: Any
) -> None:
    """Store one memory and print its id. With - as TEXT, read it from standard input."""
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    model = options.embedder_choice(embedder)
    with Retriever(store=store, timezone=timezone, embedder=model, rerank=False) as retriever:
        name = retriever.add(text, **{key: one for key, one in fields.items() if one is not None})
    if as_json:
        print_json({"id": name})
    else:
        click.echo(printable(name))


def _reader(store: str, embedder: str | None, search: dict[str, Any]) -> Retriever:
    return Retriever(
        store=store,
        read_only=True,
        embedder=options.embedder_choice(embedder),
        rerank=search.pop("rerank"),
    )


@click.command("search")
@click.argument("query")
@options.searching
def search_command(
    query: str, store: str, embedder: str | None, as_json: bool, **search: Any
) -> None:
    """Print the memories that best answer QUERY."""
    with _reader(store, embedder, search) as retriever:
        results = retriever.search(query, **search)
        if as_json:
            print_json({"hits": list(results), "pool": results.pool, "rerank": results.rerank})
            return
        print_hits(results, retriever._engine.request(1, {"timezone": search["timezone"]}).zone)
        if not results:
            held = retriever.count(scope=search["scope"])
            note(f"No hits among the {held:,} memories of scope {search['scope']!r}.")


@click.command("explain")
@click.argument("query")
@click.argument("memory_id", metavar="ID")
@options.searching
def explain_command(
    query: str, memory_id: str, store: str, embedder: str | None, as_json: bool, **search: Any
) -> None:
    """Say why a search for QUERY does or does not return the memory ID."""
    with _reader(store, embedder, search) as retriever:
        explanation = retriever.explain(query, memory_id, **search)
    if as_json:
        print_json(explanation)
    else:
        click.echo(str(explanation))


def _writer(store: str) -> Retriever:
    # Opened to read first, so that a misspelt path is an error and not a new, empty store.
    Retriever(store=store, read_only=True, rerank=False).close()
    return Retriever(store=store, rerank=False)


@click.command("delete")
@click.argument("ids", nargs=-1, required=True)
@options.store
@options.scope
def delete_command(ids: tuple[str, ...], store: str, scope: str) -> int:
    """Erase memories, and all that is derived from them. Exits with 1 if none of IDS exists."""
    with _writer(store) as retriever:
        count = retriever.delete(ids, scope=scope)
    note(f"Erased {count:,} memories from scope {scope!r}.")
    return int(not count)


@click.command("erase")
@click.argument("scope")
@options.store
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase_command(scope: str, store: str, yes: bool) -> None:
    """Erase a whole SCOPE. Earlier backups and exports still hold it."""
    with _writer(store) as retriever:
        if not (count := retriever.count(scope=scope)):
            raise ValueError(
                f"Scope {scope!r} holds no memories. `memsift stats` lists the scopes."
            )
        if not yes:
            click.confirm(
                printable(f"Erase the {count:,} memories of {scope!r}?"), abort=True, err=True
            )
        note(f"Erased {retriever.erase(scope):,} memories.")
