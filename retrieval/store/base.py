"""What the rest of memsift asks of a database."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from retrieval.errors import StoreError

LOCK_SECONDS = 60
"""How long a writer waits for another."""
LOCKED = f"stayed locked by another writer for {LOCK_SECONDS} s"


def lock_deadline() -> float:
    return time.monotonic() + LOCK_SECONDS


class NoStoreError(StoreError):
    """It was opened only to be read, and is not there."""


class Connection(Protocol):
    """One open transaction. Statements use `?` for their parameters."""

    epoch: object
    """Differs after anything that may have taken back committed writes, such as a failover."""
    format: int
    """The store's format, as this transaction sees it. In a write it is always the latest."""
    byte_order: str
    """The collation that compares texts by their bytes."""
    reported: set[object]
    """The damage that has been warned of since the store was opened."""

    @property
    def Error(self) -> type[Exception]:
        """The base of its driver's errors, which the end of the transaction turns into ours."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Any: ...

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> Any:
        """As with `insert`, a server may not get it, or refuse it, until the next statement."""

    def whole(self, table: str) -> str:
        """What to select from, to get a table's private columns as well as its others."""

    def rows(self, sql: str, parameters: Sequence[Any] = ..., /) -> list[Any]: ...

    def locked_row(self, sql: str, key: int) -> Any:
        """The row with this key, or None. In a write, other writers then wait for it."""

    def select_in(self, sql: str, leading: Sequence[Any], values: Iterable[Any]) -> list[Any]:
        """The rows of `sql`, whose `IN (...)` stands for any number of `values`."""

    def select_pairs(
        self, sql: str, leading: Sequence[Any], pairs: Sequence[tuple[int, int]]
    ) -> list[Any]:
        """The rows of `sql` for each pair, whose halves it calls `one` and `other`."""

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """New rows, in the quickest way that there is. Only this may write private columns."""


class Database(Protocol):
    label: str
    """How messages name it. It has no password."""
    format: int
    """That of the store itself, when it was last looked at."""

    def reading(self, scopes: Collection[str] = ()) -> AbstractContextManager[Connection]:
        """A consistent view of the committed data.

        Naming the `scopes` that will be read spares a server a round trip for each.
        """

    def writing(
        self, scopes: Collection[str] = (), *, alone: bool = False
    ) -> AbstractContextManager[Connection]:
        """A transaction that is durable when the block ends, and undone if it raises.

        It holds each scope that it reads. Naming them in `scopes` lets it wait for this process's
        other writers without taking a connection. A server locks the first of them at once.
        With `alone`, no other write runs at all.
        """

    def confirm(self) -> None:
        """Return when all that has been read is as durable as a write of our own would be."""

    def scrub(self) -> None:
        """Remove what is left of deleted data from the database's files, where that is possible.

        It follows a commit, so it warns of a failure and never raises.
        """

    def compact(self) -> None:
        """Give the space of deleted data back to the file system."""

    def holds(self, path: Path) -> bool:
        """Whether this is one of its own files, which nothing else in the process may open."""

    def size(self) -> int:
        """In bytes."""

    def check_files(self) -> list[str]:
        """What is wrong below the level of tables."""

    def close(self) -> None: ...
