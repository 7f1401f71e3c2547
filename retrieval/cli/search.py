"""`memsift search`, `context`, `explain` and `list`."""

import json
import re
from collections.abc import Sequence
from typing import Any

import click

from retrieval.agent import MemoryApi
from retrieval.cli import options
from retrieval.cli.output import (
    counted,
    note,
    print_hits,
    print_json,
    print_memories,
    without_controls,
)
from retrieval.cli.stores import open_memories
from retrieval.core.instants import find_zone
from retrieval.query.messages import QueryLike
from retrieval.rank.relevance import THRESHOLD
from retrieval.text.capture import spoken

_FOR_OPENING = ("store", "embedder", "on_embedder_error", "mask_secrets")
_LOOKS_LIKE_MESSAGES = re.compile(r'\s*\[\s*\{\s*"(role|content)"')


def _reader(search: dict[str, Any]) -> MemoryApi:
    """Leaves only the options of a search in `search`."""
    search["where"] = options.take_filter(search)
    opening = {name: search.pop(name) for name in _FOR_OPENING if name in search}
    return open_memories(read_only=True, rerank=search["rerank"], **opening)


@click.command("search")
@click.argument("query")
@options.top_k
@options.searching
def search_command(query: str, as_json: bool, **search: Any) -> None:
    """Print the memories that best answer QUERY."""
    with _reader(search) as retriever:
        results = retriever.search(query, **search)
        if as_json:
            print_json(results)
            return
        zone = find_zone(search["timezone"] or retriever.timezone)
        print_hits(results, zone, with_scope=len(search["scope"]) > 1)
        if results.degraded:
            note(f"These were found by keywords alone. {results.degraded}")
        if not results:
            _note_nothing(retriever, search["scope"], "No hits")
        elif search["min_relevance"] is None and all(hit.relevance < THRESHOLD for hit in results):
            note(f"These may all be unrelated: none has a relevance of {THRESHOLD}.")


@click.command("context")
@click.argument("query", default="-")
@options.budget(click.IntRange(0), 2000, "The most characters.")
@options.searching
@options.keep_secrets
def context_command(query: str, budget: int, as_json: bool, **search: Any) -> None:
    """Print dated lines for a prompt, or nothing if no memory bears on QUERY.

    Without QUERY, read standard input: a text, a JSON list of messages, or a JSON object with
    "messages" or "prompt", as a coding agent's hook is given.
    """
    asked = _read_query() if query == "-" else query
    with _reader(search) as retriever:
        text = retriever.context(asked, budget, **search)
    if as_json:
        print_json({"text": text})
    elif text:
        # A hook's pipe has no encoding of its own, and its reader expects UTF-8.
        click.echo(without_controls(text).encode())


def _read_query() -> QueryLike:
    text = options.read_input()
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        if _LOOKS_LIKE_MESSAGES.match(text):
            raise ValueError(f"The input looks like messages, but is not JSON ({error}).") from None
        return text
    if not isinstance(given, dict):
        return given if isinstance(given, list | str) else text
    if isinstance(prompt := given.get("prompt"), str) and "messages" not in given:
        # A harness sends its own notices as prompts too.
        return spoken(prompt, "user")
    for name in ("messages", "prompt"):
        if isinstance(asked := given.get(name), list | str):
            return asked
    if "role" in given:
        return [given]
    raise ValueError('The input is a JSON object, so it must have "messages" or "prompt".')


@click.command("explain")
@click.argument("query")
@click.argument("memory_id", metavar="ID")
@options.top_k
@options.searching
def explain_command(query: str, memory_id: str, as_json: bool, **search: Any) -> None:
    """Say why QUERY does or does not find the memory ID."""
    with _reader(search) as retriever:
        explanation = retriever.explain(query, memory_id, **search)
    if as_json:
        print_json(explanation)
    else:
        click.echo(str(explanation))


@click.command("list")
@options.store_or_server
@options.scope
@options.filters
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip the first so many.")
@click.option("--newest-first", is_flag=True, help="Order by timestamp, with the undated last.")
@options.as_json
def list_command(store: str, scope: str, as_json: bool, **listing: Any) -> None:
    """Print what is stored, hidden memories too, oldest write first."""
    where, offset = options.take_filter(listing), listing["offset"]
    with open_memories(store, scope, read_only=True, rerank=False) as retriever:
        memories = retriever.memories(where, **listing)
        if as_json:
            print_json({"memories": memories})
            return
        print_memories(memories, offset + 1, retriever.timezone)
        if not memories:
            _note_nothing(retriever, [scope], "Nothing to list")
        elif (left := retriever.count(where) - (end := offset + listing["limit"])) > 0:
            note(f"{left:,} more, from --offset {end}.")


def _note_nothing(retriever: MemoryApi, scopes: Sequence[str], nothing: str) -> None:
    for scope in scopes:
        if held := retriever.count(scope=scope):
            note(f"{nothing} among the {counted(held)} of scope {scope!r}.")
        else:
            note(options.empty_scope(scope))
