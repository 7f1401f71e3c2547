"""Saved pieces of indexes, one for each block of a scope's serials. To the store they are opaque.

A snapshot is dropped in the transaction that changes a memory in it, so one that exists is true.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from retrieval.store.reader import ScopeReader

BLOCK = 4096


class Snapshot(NamedTuple):
    block: int
    stamp: str
    """Says which code, zone and embedder made it."""
    revision: int
    through: int
    """It holds the block's memories with a lower serial."""
    data: bytes


_SELECT = f"SELECT {', '.join(Snapshot._fields)} FROM snapshots WHERE scope = ?"


def read(scope: ScopeReader, block: int | None = None) -> Iterator[Snapshot]:
    if block is None:
        return map(Snapshot._make, scope.db.execute(_SELECT, [scope.key]))
    return map(Snapshot._make, scope.db.execute(f"{_SELECT} AND block = ?", [scope.key, block]))


def extents(scope: ScopeReader, stamp: str, blocks: Iterable[int]) -> dict[int, int]:
    """For those of `blocks` that have a snapshot with this stamp, its `through`."""
    sql = "SELECT block, through FROM snapshots WHERE scope = ? AND stamp = ? AND block IN (...)"
    return dict(scope.db.select_in(sql, [scope.key, stamp], blocks))


def write(scope: ScopeReader, snapshot: Snapshot) -> None:
    scope.db.execute(
        "DELETE FROM snapshots WHERE scope = ? AND block = ?", [scope.key, snapshot.block]
    )
    scope.db.insert("snapshots", ["scope", *Snapshot._fields], [(scope.key, *snapshot)])


def drop(scope: ScopeReader, serials: Iterable[int]) -> list[Snapshot]:
    """Remove and return the snapshots that hold one of these memories."""
    lowest = {serial // BLOCK: serial for serial in sorted(serials, reverse=True)}
    dropped = []
    for block, serial in lowest.items():
        where, values = " AND block = ? AND through > ?", [scope.key, block, serial]
        dropped += scope.db.execute(_SELECT + where, values).fetchall()
        scope.db.execute(f"DELETE FROM snapshots WHERE scope = ?{where}", values)
    return [Snapshot._make(row) for row in dropped]
