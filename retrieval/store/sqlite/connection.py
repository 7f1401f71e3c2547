"""A SQLite connection with the few calls that differ between databases."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

_VALUES_PER_STATEMENT = 500


class SqliteConnection(sqlite3.Connection):
    epoch: object = None
    # A write holds the whole file.
    row_lock = ""

    def select_in(self, sql: str, leading: Sequence[Any], values: Iterable[Any]) -> Iterator[Any]:
        listed = list(values)
        for at in range(0, len(listed), _VALUES_PER_STATEMENT):
            chunk = listed[at : at + _VALUES_PER_STATEMENT]
            statement = sql.replace("...", _marks(len(chunk)))
            yield from self.execute(statement, [*leading, *chunk]).fetchall()

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({_marks(len(columns))})"
        self.executemany(sql, rows)


def _marks(count: int) -> str:
    return ",".join("?" * count)
