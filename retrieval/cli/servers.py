"""`memsift serve` and `mcp`."""

import os
from pathlib import Path
from typing import Any

import click

from retrieval.cli import options
from retrieval.cli.stores import open_memories
from retrieval.coding.places import PERSONAL_SCOPE, project_scope
from retrieval.engine.open_store import DEFAULT_BUDGET_MB
from retrieval.retriever import Retriever
from retrieval.serve.access import Tokens, checked_digest
from retrieval.system.addresses import is_loopback, is_path
from retrieval.system.libraries import require_extra


@click.command("serve")
@options.store
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8321, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True)
@click.option("--tokens", type=options.PATH, help="A JSON file of tokens and their grants.")
@click.option("--access-log", metavar="FILE", help="Log who called what on which scope.")
@click.option("--max-request-mb", type=click.IntRange(1), default=16, show_default=True)
@click.option(
    "--memory-budget-mb",
    type=click.IntRange(1),
    default=DEFAULT_BUDGET_MB,
    show_default=True,
    help="For the indexes of each worker.",
)
@click.option("--read-only", is_flag=True, help="Refuse every write.")
@options.serving
def serve_command(
    host: str,
    port: int,
    workers: int,
    tokens: Path | None,
    access_log: str | None,
    max_request_mb: int,
    **opening: Any,
) -> None:
    """Serve the JSON API and the inspector. MEMSIFT_TOKEN sets a token for all scopes."""
    admin = os.environ.get("MEMSIFT_TOKEN")
    grants = None if admin is None else checked_digest(admin), tokens and str(tokens)
    if not (Tokens(*grants).are_needed or is_loopback(host)):
        raise click.UsageError(f"To serve on {host!r}, set MEMSIFT_TOKEN or give --tokens.")
    if workers > 1 and opening["store"] == ":memory:":
        raise click.UsageError("Several workers need a store in a file or on a server.")
    require_extra("serve", "This command")
    from retrieval.serve.guard import append_to_log
    from retrieval.serve.http import run

    opening["embedder"] = options.embedder_choice(opening["embedder"])
    opening["scope"] = options.current_project()
    # Here a mistake is one line. In a worker it would be a traceback.
    Retriever(**opening).close()
    if access_log:
        append_to_log(access_log)
    limits = {"tokens": grants, "max_bytes": max_request_mb << 20, "access_log": access_log}
    run(host, port, workers, retriever=opening, **limits)
    if workers > 1 and is_path(opening["store"]):
        # Only the last to close a file empties its log, and workers may close at the same moment.
        Retriever(**opening).close()


@click.command("mcp")
@options.store_or_server
@options.scope
@click.option(
    "--project",
    metavar="[FOLDER]",
    is_flag=False,
    flag_value=".",
    help="Serve the project of this folder, or of the current one, and read the scope 'me'.",
)
@click.option("--also-read", metavar="SCOPE", multiple=True, help="Another scope to recall from.")
@click.option("--read-only", is_flag=True, help="Offer no tool that writes.")
@options.budget(click.IntRange(1000), 6000, "The most characters that a recall returns.")
@options.serving
def mcp_command(
    budget: int, project: str | None, also_read: tuple[str, ...], **opening: Any
) -> None:
    """Give an MCP host one scope, over stdio.

    Its tools are remember, recall, recent, get, update and forget.
    """
    require_extra("mcp", "This command")
    from retrieval.serve.lifetime import Lifetime
    from retrieval.serve.mcp import build_server

    opening["scope"] = project_scope(project) if project else opening["scope"]
    if project or opening["scope"] == options.current_project():
        also_read += (PERSONAL_SCOPE,)
    retriever = open_memories(**opening)
    # Neither the handshake nor, with luck, the first call waits for a model.
    lifetime, status = Lifetime(retriever, retriever.warmup), 1
    lifetime.end_on_signals()
    try:
        build_server(retriever, budget, also_read, read_only=opening["read_only"]).run()
        status = 0
    finally:
        lifetime.end(status=status)
