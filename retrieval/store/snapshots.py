"""Saved pieces of indexes, one for each block of a scope's serials. To the store they are opaque.

A snapshot is dropped in the transaction that changes a memory in it, so one that exists is true.
"""

from collections.abc import Iterable
from typing import NamedTuple

from retrieval.store.reader import ScopeReader

BLOCK = 4096
_ALL = range(2**62)


class Snapshot(NamedTuple):
    block: int
    stamp: str
    """Says which code, zone and embedder made it."""
    revision: int
    through: int
    """It holds the block's memories with a lower serial."""
    data: bytes


def read(scope: ScopeReader, blocks: range = _ALL) -> list[Snapshot]:
    return _where(scope, " AND block >= ? AND block < ?", blocks.start, blocks.stop)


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
        where = " AND block = ? AND through > ?"
        dropped += _where(scope, where, block, serial)
        scope.db.execute(
            f"DELETE FROM snapshots WHERE scope = ?{where}", [scope.key, block, serial]
        )
    return dropped


def _where(scope: ScopeReader, condition: str, *values: int) -> list[Snapshot]:
    sql = f"SELECT {', '.join(Snapshot._fields)} FROM {scope.db.whole('snapshots')} WHERE scope = ?"
    found = map(Snapshot._make, scope.db.rows(sql + condition, [scope.key, *values]))
    # Damage can turn bytes into another type. Empty bytes fail the checksum as any others would.
    return [one if isinstance(one.data, bytes) else one._replace(data=b"") for one in found]
