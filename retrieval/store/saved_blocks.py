"""The saved analysis of each block of a scope's serials. To the store it is opaque.

It is dropped in the transaction that changes a memory in its block, so what exists is true.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from retrieval.store.reader import ScopeReader
from retrieval.store.schema import checksum_of, column_in

BLOCK = 4096
_ALL = range(-(2**63), 2**63 - 1)


class SavedBlock(NamedTuple):
    block: int
    stamp: str
    """Says which code, zone and embedder made it. Empty if the row is damaged."""
    revision: int
    through: int
    """It holds the block's memories with a lower serial."""
    data: bytes


def read(scope: ScopeReader, blocks: range = _ALL) -> list[SavedBlock]:
    sql = f"{_select(scope, 'data')} AND block >= ? AND block < ?"
    return [_checked(scope, row) for row in scope.rows(sql, blocks.start, blocks.stop)]


def extents(scope: ScopeReader, stamp: str, blocks: Iterable[int]) -> dict[int, int]:
    """For those of `blocks` that are saved with this stamp, its `through`."""
    return {one.block: one.through for one in _heads(scope, blocks) if one.stamp == stamp}


def write(scope: ScopeReader, saved: SavedBlock) -> None:
    _delete(scope, saved.block)
    row = (*saved, checksum_of(*saved[:-1]))
    scope.insert_rows("snapshots", [*SavedBlock._fields, "checksum"], [row])


def drop(scope: ScopeReader, serials: Iterable[int]) -> list[SavedBlock]:
    """Remove and return the saved blocks that hold one of these memories."""
    lowest = {serial // BLOCK: serial for serial in sorted(serials, reverse=True)}
    dropped = []
    for head in _heads(scope, lowest):
        if not head.stamp or head.through > lowest[head.block]:
            dropped += read(scope, range(head.block, head.block + 1))
            _delete(scope, head.block)
    return dropped


def _delete(scope: ScopeReader, block: int) -> None:
    scope.execute("DELETE FROM snapshots WHERE scope = ? AND block = ?", [(block,)])


def _heads(scope: ScopeReader, blocks: Iterable[int]) -> list[SavedBlock]:
    """Without their data."""
    sql = f"{_select(scope, 'NULL')} AND block IN (...)"
    return [_checked(scope, row) for row in scope.rows_in(sql, blocks)]


def _select(scope: ScopeReader, data: str) -> str:
    checksum = column_in(scope.db.format, "snapshots.checksum")
    columns = f"block, stamp, revision, through, {data}, {checksum}"
    return f"SELECT {columns} FROM {scope.db.whole('snapshots')} WHERE scope = ?"


def _checked(scope: ScopeReader, row: Sequence[Any]) -> SavedBlock:
    if scope.db.format > 2 and checksum_of(*row[:4]) != row[-1]:
        return SavedBlock(row[0], "", 0, 0, b"")
    # Damage can turn bytes into another type. Empty bytes fail their checksum as any others would.
    return SavedBlock._make([*row[:4], row[4] if isinstance(row[4], bytes) else b""])
