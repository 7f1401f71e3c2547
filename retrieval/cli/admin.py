"""`memsift stats`, `verify`, `backup`, `copy`, `compact`, `reembed` and `upgrade`."""

from pathlib import Path

import click

from retrieval.admin.copy import back_up, copy_store
from retrieval.admin.stats import stats
from retrieval.admin.upgrade import upgrade
from retrieval.admin.verify import repair as repair_store
from retrieval.admin.verify import verify
from retrieval.cli import options
from retrieval.cli.output import counted, note, print_json, print_table, say
from retrieval.embed.names import OBJECT_PREFIX
from retrieval.engine.open_store import OpenStore
from retrieval.errors import StoreError
from retrieval.retriever import Retriever
from retrieval.store.location import open_database
from retrieval.system.addresses import is_path
from retrieval.system.whole_files import written_whole


def _reading(store: str | Path) -> OpenStore:
    return OpenStore(store, read_only=True)


def _writing(store: str) -> OpenStore:
    """Reading it first refuses a mistyped path, where a writer would create a store."""
    open_database(store, read_only=True).close()
    return OpenStore(store)


@click.command("stats")
@options.store
@options.as_json
def stats_command(store: str, as_json: bool) -> None:
    """Show what a store holds, scope by scope."""
    with _reading(store) as opened:
        facts = stats(opened)
    if as_json:
        print_json(facts)
        return
    rows = [
        [name, f"{own['memories']:,}", f"{own['superseded']:,}"]
        + [f"{own[end]:%Y-%m-%d}" if own[end] else "" for end in ("first", "last")]
        for name, own in facts.pop("scopes").items()
    ]
    for name, value in facts.items():
        if value is not None:
            say(f"{name.replace('_', ' ')}: {value}")
    print_table("", ["scope", "memories", "superseded", "first", "last"], rows)


@click.command("verify")
@options.store
@click.option(
    "--repair", is_flag=True, help="Make damaged vectors, token data and saved analysis again."
)
@options.as_json
def verify_command(store: str, repair: bool, as_json: bool) -> int:
    """Check the whole store for damage. Exits with 1 if memories or vectors are damaged."""
    with _reading(store) as opened:
        report = verify(opened)
    if repair:
        with OpenStore(store) as opened:
            repair_store(opened, report)
            if report["problems"]:
                report["problems"] = verify(opened)["problems"]
    if as_json:
        print_json(report)
    else:
        for line in report["problems"] or [f"{report['memories']:,} memories are sound."]:
            say(line)
        if count := len(report["damaged_snapshots"]):
            outcome = "were rebuilt" if repair else "slow opening down; --repair rebuilds them"
            note(f"{count} damaged block(s) of saved analysis {outcome}.")
    return int(bool(report["problems"]))


@click.command("backup")
@click.argument("target", type=options.PATH)
@options.store
def backup_command(target: Path, store: str) -> None:
    """Copy a store, even while it is in use, to the new file TARGET. The copy is a store."""
    if not is_path(str(target)):
        raise click.UsageError("A backup is a file. To copy to a server, use `memsift copy`.")
    # A log that is left from another store would be played over the copy.
    for path in (target, target.with_name(f"{target.name}-wal")):
        if path.exists():
            raise click.UsageError(f"{path} exists. A backup never overwrites anything.")
    with _reading(store) as opened, written_whole(target) as scratch:
        try:
            back_up(opened, scratch)
        except StoreError as error:
            raise StoreError(f"No backup was made. {error}") from None
        with _reading(scratch) as copy:
            report = verify(copy)
        if problems := report["problems"]:
            raise StoreError(f"No backup was made, because the store is damaged. {problems[0]}")
    note(f"Copied and verified {counted(report['memories'])}.")


@click.command("copy")
@click.argument("source")
@click.argument("target")
@click.option("--scope", "scopes", multiple=True, help="Only these. Default: all.")
def copy_command(source: str, target: str, scopes: tuple[str, ...]) -> None:
    """Copy memories from one store into another, without embedding.

    SOURCE and TARGET are files or postgresql:// URLs. Nothing in TARGET is replaced. After an
    interruption, run it again.
    """
    with _reading(source) as opened:
        copied = copy_store(opened, target, scopes, progress=True)
    note(f"Copied {counted(copied.memories)} in {counted(copied.scopes, 'scope', 'scopes')}.")
    if copied.already_there:
        note(f"{copied.already_there:,} scope(s) were there already.")


@click.command("reembed")
@options.store
@click.option("--embedder", help="A model's name or folder, or 'none'. Default: the store's own.")
@click.option(
    "--dimensions", type=int, help="Keep only the first so many of each vector's numbers."
)
def reembed_command(store: str, embedder: str | None, dimensions: int | None) -> None:
    """Move a store to another embedder, while it is in use. Run it again to resume."""
    if embedder is None and dimensions is None:
        raise click.UsageError("Give --embedder, --dimensions or both.")
    with _reading(store) as opened:
        name = embedder or stats(opened)["embedder"]
    if name is None or name.startswith(OBJECT_PREFIX):
        raise click.UsageError("This store's embedder cannot be loaded by name. Give --embedder.")
    with Retriever(store=store, rerank=False) as retriever:
        count = retriever.reembed(name != "none" and name, dimensions=dimensions, progress=True)
    note(f"The store uses {name}; {counted(count)} got new vectors.")
    note(
        "Relevance thresholds and tuned weights depend on the model. Measure them again with "
        "`memsift eval` and `memsift tune`."
    )


@click.command("upgrade")
@options.store
def upgrade_command(store: str) -> None:
    """Bring a store of an earlier release fully up to date, while it is in use.

    It migrates the store, saves its analysis and fills in its token data. Run it again to resume.
    """
    with _writing(store) as opened:
        count = upgrade(opened, progress=True)
    note(f"The store is up to date; {counted(count)} got token data.")


@click.command("compact")
@options.store
def compact_command(store: str) -> None:
    """Shrink a store's file after much was deleted. Writers wait until it is done."""
    with _writing(store) as opened:
        before = opened.database.size()
        opened.database.compact()
        note(f"The store went from {before:,} to {opened.database.size():,} bytes.")
