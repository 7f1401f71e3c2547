"""`memsift search`, `explain` and `list`."""

from typing import Any

import click

from retrieval.cli import options
from retrieval.cli.output import counted, note, print_hits, print_json, print_memories
from retrieval.instants import find_zone
from retrieval.rank.relevance import THRESHOLD
from retrieval.retriever import Retriever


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
            print_json(results)
            return
        print_hits(results, find_zone(search["timezone"] or retriever.timezone))
        if not results:
            _note_nothing(retriever, search["scope"], "No hits")
        elif search["min_relevance"] is None and all(hit.relevance < THRESHOLD for hit in results):
            note(f"These may all be unrelated: none has a relevance of {THRESHOLD}.")


@click.command("explain")
@click.argument("query")
@click.argument("memory_id", metavar="ID")
@options.searching
def explain_command(
    query: str, memory_id: str, store: str, embedder: str | None, as_json: bool, **search: Any
) -> None:
    """Say why QUERY does or does not find the memory ID."""
    with _reader(store, embedder, search) as retriever:
        explanation = retriever.explain(query, memory_id, **search)
    if as_json:
        print_json(explanation)
    else:
        click.echo(str(explanation))


@click.command("list")
@options.store
@options.scope
@options.where
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip the first so many.")
@options.as_json
def list_command(
    store: str, scope: str, where: dict[str, Any] | None, limit: int, offset: int, as_json: bool
) -> None:
    """Print what is stored, hidden memories too, oldest write first."""
    with Retriever(store=store, scope=scope, read_only=True, rerank=False) as retriever:
        memories = retriever.memories(where, limit, offset)
        if as_json:
            print_json({"memories": memories})
            return
        print_memories(memories, offset + 1, retriever.timezone)
        if not memories:
            _note_nothing(retriever, scope, "Nothing to list")
        elif (left := retriever.count(where) - (end := offset + len(memories))) > 0:
            note(f"{left:,} more, from --offset {end}.")


def _note_nothing(retriever: Retriever, scope: str, nothing: str) -> None:
    if held := retriever.count(scope=scope):
        note(f"{nothing} among the {counted(held)} of scope {scope!r}.")
    else:
        note(options.empty_scope(scope))
