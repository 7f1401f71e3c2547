"""The record of what a scope has taken from its sources, which are conversations and files.

It has a row for each item and source, and the row outlives the item's memory. That is how a
deleted memory stays deleted. So a row holds no text, and no hash that could confirm a guess at one.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from retrieval.core.instants import BEGINNING
from retrieval.core.memory import Record
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import checksum_of

OBSERVED, UNKNOWN = 0, 1
"""The sources of what calls such as `observe` stored, and of what was held before format 3."""
ANY_MARK = -1
"""The mark of a turn whose words were gone before the record began."""
USER, ASSISTANT = 1, 2
ROLES = {"user": USER, "assistant": ASSISTANT}


class State(IntEnum):
    """What has happened to an item's memory since it was taken. It only ever rises."""

    TAKEN = 0
    TOUCHED = 1
    """A field other than the text was changed."""
    CORRECTED = 2
    DELETED = 3
    GONE = 4
    """It was deleted, and then the item left its file too."""


class Item(NamedTuple):
    serial: int
    """That of its memory."""
    source: int
    mark: int
    previous: int | None = None
    """The mark of the item before it. A note has none, and keeps its file's stamp here."""
    name: int | None = None
    """The key of the id that its source gave it."""
    time: int = BEGINNING
    fields: int | None = None
    """The mark of all that it says besides its text."""
    session: int | None = None
    role: int = 0
    place: int = 0
    """It orders the turns of a session. The versions of a turn share one."""
    is_current: int = 1
    """0 for a turn that is not, or no longer, part of its conversation's course."""
    state: int = State.TAKEN


_SELECT = f"SELECT {', '.join(Item._fields)} FROM items WHERE scope = ?"


def mark_of(text: str) -> int:
    """A text's length and one check digit, each in a byte.

    That is enough to tell whether the item in a known place has changed. Any change of one
    character or of two adjacent digits shows. But one in 239 wrong guesses fits as well.
    """
    data = text.strip().encode()
    return len(data) % 256 << 8 | int.from_bytes(data) % 239


def fields_mark(record: Record) -> int:
    """Two exports of a chat may describe it differently, so of a turn only the speaker counts."""
    said = [record.speaker] if record.speaker and record.session else record[3:]
    return mark_of(json.dumps(said))


def key_of(*names: str) -> int:
    """For the name of a file, a session or an item. Never for what an item says."""
    return xxh3_64_intdigest("\0".join(names).encode(errors="replace")) >> 1


def checksum(item: Item) -> int:
    """The state is added to it, so that raising the state hides no damage to the rest."""
    return checksum_of(*item[:-1]) + item.state


def having(scope: ScopeReader, column: str, values: Iterable[int]) -> list[Item]:
    """By `serial`, `source`, `name` or `session`, in the order in which they were taken."""
    return _select(scope, scope.rows_in, f"{column} IN (...)", set(values))


def unnamed(scope: ScopeReader, marks_and_times: Sequence[tuple[int, int]]) -> list[Item]:
    """The items without an id that have one of these marks at its time."""
    condition = "name IS NULL AND mark = one AND time = other"
    return _select(scope, scope.db.select_pairs, condition, [scope.key], marks_and_times)


def withdrawn_notes(scope: ScopeReader) -> list[Item]:
    """The notes that were deleted or corrected. A file's stamp is larger than any mark."""
    return _select(scope, scope.rows, "state >= ? AND previous >= ?", int(State.CORRECTED), 1 << 16)


def latest_turns(scope: ScopeReader, session: int, limit: int) -> list[Item]:
    """The last so many of a session, in its order."""
    condition = "session = ? ORDER BY place DESC, serial DESC, source DESC LIMIT ?"
    return sorted(_select(scope, scope.rows, condition, session, limit), key=attrgetter("place"))


def opening(scope: ScopeReader, session: int, limit: int) -> list[tuple[int, int]]:
    """The role and mark of the first turns in a session's course. It is quick to read."""
    sql = "SELECT role, mark FROM items WHERE scope = ? AND session = ? AND is_current = 1"
    sql += " ORDER BY place LIMIT ?"
    return scope.rows(sql, session, limit) if scope.db.format > 2 else []


def between(scope: ScopeReader, start: int, end: int) -> list[Item]:
    return _select(scope, scope.rows, "serial >= ? AND serial < ?", start, end)


def _select(
    scope: ScopeReader, query: Callable[..., list[Any]], condition: str, *values: object
) -> list[Item]:
    found = query(f"{_SELECT} AND {condition}", *values) if scope.db.format > 2 else []
    return sorted(map(Item._make, found))


def write(scope: ScopeReader, items: Iterable[Item], dropped: Sequence[Item] = ()) -> None:
    """Drop some rows, and then add or replace others."""
    rows = {item[:2]: (*item[:-1], int(item.state), checksum(item)) for item in items}
    held = {item[:2] for item in having(scope, "serial", (serial for serial, _ in rows))}
    gone = {item[:2] for item in dropped} | (held & rows.keys())
    scope.execute("DELETE FROM items WHERE scope = ? AND serial = ? AND source = ?", gone)
    scope.insert_rows("items", [*Item._fields, "checksum"], rows.values())
    _drop_paths(scope, dropped)


def raise_state(scope: ScopeReader, serials: Iterable[int], state: State) -> None:
    changed = [item for item in having(scope, "serial", serials) if item.state < state]
    scope.db.executemany(
        "UPDATE items SET state = ?, checksum = checksum + ? "
        "WHERE scope = ? AND serial = ? AND source = ?",
        [(int(state), state - item.state, scope.key, *item[:2]) for item in changed],
    )
    if state == State.DELETED:
        _drop_paths(scope, changed)


def paths(scope: ScopeReader, sources: Iterable[int] | None = None) -> dict[int, str]:
    """Where these files, or else all that have a memory in the scope, were imported from."""
    if scope.db.format < 3:
        return {}
    sql = f"SELECT source, path FROM {scope.db.whole('files')} WHERE scope = ?"
    if sources is None:
        return dict(scope.rows(sql))
    return dict(scope.rows_in(f"{sql} AND source IN (...)", set(sources)))


def write_paths(scope: ScopeReader, files: dict[int, str]) -> None:
    new = files.keys() - paths(scope, files).keys()
    scope.insert_rows("files", ["source", "path"], ((key, files[key]) for key in new))


def _drop_paths(scope: ScopeReader, items: Iterable[Item]) -> None:
    """A file's path goes with the last of its memories."""
    scope.db.executemany(
        "DELETE FROM files WHERE scope = ? AND source = ? AND (SELECT 1 FROM items "
        f"WHERE scope = ? AND source = ? AND state < {State.DELETED:d} LIMIT 1) IS NULL",
        [(scope.key, source) * 2 for source in {item.source for item in items} - {OBSERVED}],
    )
