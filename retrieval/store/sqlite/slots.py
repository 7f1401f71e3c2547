"""Keep private values where SQLite never moves them, so that erasing one leaves no copy.

When a page overflows or runs nearly empty, SQLite moves rows between pages, and can leave their old
bytes in a page's unused space. `secure_delete` does not clear those. But SQLite moves nothing when
a row is appended to a table, or overwritten by one that takes the same room in its page.

So the private columns of a table `t` are in the table `t_slots`, whose rows, the *slots*, are only
ever appended or overwritten. Each is padded by its `filler` to a multiple of 16 bytes. Deleting a
row of `t` turns its slot into a *vacant* one of the same size, which is nothing but filler. A later
row of that size takes it. The sizes follow https://sqlite.org/fileformat.html.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import count, islice
from typing import Any

from retrieval.store.schema import TABLES

_STEP = 16
# From this size on, a vacant slot's filler is long enough for its length to take two bytes.
_SMALLEST = 80
_BATCH = 512


def definitions(name: str) -> list[str]:
    """The statements that create the slots of a table."""
    table = TABLES[name]
    columns = ", ".join(f"{column} {table.types[column].split()[0]}" for column in table.private)
    emptied = ", ".join(f"{column} = NULL" for column in table.private)
    return [
        f"CREATE TABLE {name}_slots (slot INTEGER PRIMARY KEY, filler BLOB, {columns})",
        f"CREATE INDEX {name}_vacant ON {name}_slots (length(filler)) WHERE {_is_vacant(name)}",
        f"CREATE TRIGGER {name}_erasure AFTER DELETE ON {name} BEGIN UPDATE {name}_slots "
        f"SET filler = zeroblob(old.room), {emptied} WHERE slot = old.slot; END",
    ]


def insert(
    db: sqlite3.Connection, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """New rows of a table that has private columns. `columns` must name all of those."""
    hidden, plain, sql = _layout(name, tuple(columns))
    remaining = iter(rows)
    while batch := list(islice(remaining, _BATCH)):
        places = _store(db, name, [[row[at] for at in hidden] for row in batch])
        pairs = zip(places, batch, strict=True)
        db.executemany(sql, [(*place, *[row[at] for at in plain]) for place, row in pairs])


@cache
def _layout(name: str, columns: tuple[str, ...]) -> tuple[list[int], list[int], str]:
    """The places of the private columns, those of the others, and how to insert the others."""
    hidden = [columns.index(column) for column in TABLES[name].private]
    plain = [at for at in range(len(columns)) if at not in hidden]
    names = ", ".join(columns[at] for at in plain)
    sql = f"INSERT INTO {name} (slot, room, {names}) VALUES (?, ?{', ?' * len(plain)})"
    return hidden, plain, sql


def drop_vacant(db: sqlite3.Connection, name: str) -> None:
    """Deleting vacant slots would move their neighbours, so the others go into a new table."""
    db.execute(f"DROP TRIGGER {name}_erasure")
    db.execute(f"DROP INDEX {name}_vacant")
    db.execute(f"ALTER TABLE {name}_slots RENAME TO old_slots")
    for statement in definitions(name):
        db.execute(statement)
    used = f"SELECT * FROM old_slots WHERE NOT {_is_vacant(name)} ORDER BY slot"
    db.execute(f"INSERT INTO {name}_slots {used}")
    db.execute("DROP TABLE old_slots")


def count_strays(db: sqlite3.Connection, name: str) -> int:
    """How many slots are neither vacant nor in use, and so would never be erased."""
    sql = f"SELECT count(*) FROM {name}_slots WHERE NOT {_is_vacant(name)}"
    return int(db.execute(f"{sql} AND slot NOT IN (SELECT slot FROM {name})").fetchall()[0][0])


def _is_vacant(name: str) -> str:
    return f"{TABLES[name].private[0]} IS NULL"


def _store(db: sqlite3.Connection, name: str, values: list[list[Any]]) -> list[tuple[int, int]]:
    """Put each list of values in a slot. Returns each slot's number, and its filler when vacant."""
    private = TABLES[name].private
    page_size = db.execute("PRAGMA page_size").fetchall()[0][0]
    fits = [_fit(sum(map(_size, own)), len(private), page_size) for own in values]
    wanted = Counter(room for _, room in fits)
    vacant = {room: _vacant(db, name, room, limit) for room, limit in wanted.items()}
    [(first,)] = db.execute(f"SELECT coalesce(max(slot), 0) + 1 FROM {name}_slots").fetchall()
    fresh = count(first)
    places, reused, appended = [], [], []
    for own, (filler, room) in zip(values, fits, strict=True):
        if slot := next(vacant[room], 0):
            reused.append((filler, *own, slot))
        else:
            appended.append((filler, *own, slot := next(fresh)))
        places.append((slot, room))
    if reused:
        sql = f"UPDATE {name}_slots SET filler = zeroblob(?), {' = ?, '.join(private)} = ?"
        db.executemany(f"{sql} WHERE slot = ?", reused)
    sql = f"INSERT INTO {name}_slots (filler, {', '.join(private)}, slot)"
    db.executemany(f"{sql} VALUES (zeroblob(?), {'?, ' * len(private)}?)", appended)
    return places


def _vacant(db: sqlite3.Connection, name: str, room: int, limit: int) -> Iterator[int]:
    sql = f"SELECT slot FROM {name}_slots WHERE {_is_vacant(name)} AND length(filler) = ? LIMIT ?"
    return (slot for (slot,) in db.execute(sql, [room, limit]).fetchall())


@lru_cache(maxsize=4096)
def _fit(size: int, columns: int, page_size: int) -> tuple[int, int]:
    """For values of `size` bytes in all: the filler beside them, and the filler that replaces them.

    With either, the slot takes the same number of bytes in its page.
    """
    most_local, least_local = page_size - 35, (page_size - 12) * 32 // 255 - 23
    filler = 0
    while True:
        # The record's header begins with its own length and the type of the slot's number.
        payload = 2 + _size(bytes(filler)) + size
        local = payload
        if payload > most_local:
            # The rest goes to overflow pages, which SQLite overwrites when it frees them.
            local = least_local + (payload - least_local) % (page_size - 4)
            local = (local if local <= most_local else least_local) + 4
        cell = _varint_size(payload) + local
        if cell % _STEP == 0 and _SMALLEST <= cell <= most_local:
            # A vacant slot's header has two more bytes for the filler, and one for each NULL.
            return filler, cell - _varint_size(cell - 1) - 4 - columns
        filler += 1


def _size(value: str | bytes | None) -> int:
    """How many bytes a value adds to a record, its entry in the header included."""
    if value is None:
        return 1
    length = len(value.encode() if isinstance(value, str) and not value.isascii() else value)
    return length + _varint_size(2 * length + 12)


def _varint_size(number: int) -> int:
    return (number.bit_length() + 6) // 7
