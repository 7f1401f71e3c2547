"""Open what `--store` names: a file, a database, or the address of `memsift serve`."""

import os
from typing import TYPE_CHECKING, Any

import click

import retrieval
from retrieval.cli.options import embedder_choice
from retrieval.system.addresses import is_http

if TYPE_CHECKING:
    from retrieval.agent import MemoryApi


def open_memories(
    store: str,
    scope: str = "default",
    *,
    embedder: str | None = None,
    timezone: str | None = None,
    **opening: Any,
) -> "MemoryApi":
    """`opening` are further arguments of a Retriever. A server's token is MEMSIFT_TOKEN."""
    if not is_http(store):
        model = embedder_choice(embedder)
        return retrieval.Retriever(
            store=store, scope=scope, embedder=model, timezone=timezone, **opening
        )
    keeps_secrets = opening.get("mask_secrets") is False
    if embedder or timezone or keeps_secrets or opening.get("on_embedder_error") == "keywords":
        raise click.UsageError(
            "A server has its own --embedder and --timezone, and its own --on-embedder-error "
            "and --keep-secrets. Leave them out."
        )
    return retrieval.connect(store, os.environ.get("MEMSIFT_TOKEN") or None, scope=scope)


def open_existing(store: str, scope: str) -> "MemoryApi":
    """For writing. A misspelt path is an error, and not a new, empty store."""
    if not is_http(store):
        retrieval.Retriever(store=store, read_only=True, rerank=False).close()
    return open_memories(store, scope, rerank=False)
