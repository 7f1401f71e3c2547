"""Copy a store's scopes into another store, with their vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from retrieval.core.validation import check_name
from retrieval.embed.base import are_alike
from retrieval.engine.open_store import OpenStore
from retrieval.errors import EmbedderError, StoreError
from retrieval.store import catalog, transfer
from retrieval.store.base import Connection
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.store.scope_writer import ScopeWriter
from retrieval.store.sqlite.database import SqliteDatabase
from retrieval.store.sqlite.logfile import seal
from retrieval.write.writer import Writer


class Copied(NamedTuple):
    memories: int
    scopes: int
    already_there: int
    """Scopes that the target held just as the source does."""


def copy_store(
    source: OpenStore, target: str | Path, scopes: Sequence[str] = (), progress: bool = False
) -> Copied:
    """The `scopes`, or else all, as they stand at one moment. Each arrives whole or not at all.

    Nothing in the target is replaced. If it has no memory yet, it takes the source's settings.
    """
    with source.database.reading() as db:
        names = [check_name(one, "scope") for one in dict.fromkeys(scopes)]
        if absent := [name for name in names if transfer.is_empty(ScopeReader(db, name))]:
            raise ValueError(f"Scope {absent[0]!r} of {source.database.label} holds no memories.")
        held = () if names else catalog.all_scope_names(db)
        names += [name for name in held if not transfer.is_empty(ScopeReader(db, name))]
        with OpenStore(target, timezone=source.zone.key) as store:
            _adopt(db, store)
        # Opened again, to save the analysis in the zone that it has now.
        with OpenStore(target) as store:
            # All are checked first, so that a clash leaves the target as it was.
            with store.database.reading() as there:
                pairs = ((ScopeReader(db, name), ScopeReader(there, name)) for name in names)
                wanted = [one.name for one, other in pairs if _is_lacking(one, other, store)]
            count = sum(
                _copy(ScopeReader(db, name), store)
                for name in tqdm(wanted, "scopes", disable=None if progress else True, leave=False)
            )
    return Copied(count, len(wanted), len(names) - len(wanted))


def back_up(source: OpenStore, path: Path) -> None:
    """Copy the store into the empty file `path`, which then needs no log beside it."""
    if isinstance(source.database, SqliteDatabase):
        source.database.copy_to(path)
    else:
        copy_store(source, path)
    seal(path)


def _adopt(source: Connection, target: OpenStore) -> None:
    record = catalog.active_embedder(source)
    with target.database.writing(alone=True) as db:
        if record and catalog.active_embedder(db) is None:
            catalog.record_embedder(db, record, active=True)
            for name, value in catalog.settings(source).items():
                catalog.write_setting(db, name, value)
        _check_embedders(source, db, target.database.label)


def _check_embedders(source: Connection, target: Connection, label: str) -> None:
    ours, theirs = catalog.active_embedder(source), catalog.active_embedder(target)
    if ours and theirs and not are_alike(ours.probe_vectors, theirs.probe_vectors):
        raise EmbedderError(
            f"The source holds {ours.contents}, but {label} holds {theirs.contents}. "
            "Move one of them to the other's embedder with `memsift reembed`."
        )


def _is_lacking(source: ScopeReader, there: ScopeReader, target: OpenStore) -> bool:
    if transfer.is_empty(there):
        return True
    if not transfer.hold_the_same(source, there):
        raise StoreError(
            f"{target.database.label} has other memories in the scope {source.name!r}, or the "
            "record of deleted ones. Erase it there, choose other scopes, or merge the two with "
            "`memsift export` and `import`."
        )
    return False


@retried
def _copy(source: ScopeReader, target: OpenStore) -> int:
    with target.database.writing([source.name]) as db:
        _check_embedders(source.db, db, target.database.label)
        if _is_lacking(source, writer := ScopeWriter(db, source.name, create=True), target):
            transfer.copy_scope(source, writer)
    Writer(target).save_snapshots(source.name)
    return source.count()
