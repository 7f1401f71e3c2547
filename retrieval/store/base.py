"""What the rest of memsift asks of a database."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from retrieval.errors import StoreError

LOCK_SECONDS = 60
"""How long a writer waits for another."""


class NoStoreError(StoreError):
    """It was opened only to be read, and is not there."""


class Connection(Protocol):
    """One open transaction. Statements use `?` for their parameters."""

    epoch: object
    """Differs after anything that may have taken back committed writes, such as a failover."""
    row_lock: str
    """In a write, ends a SELECT to keep other writers off its rows. Empty if none is needed."""

    @property
    def Error(self) -> type[Exception]:
        """The base of its driver's errors, which the end of the transaction turns into ours."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Any: ...
    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> Any: ...

    def select_in(self, sql: str, leading: Sequence[Any], values: Iterable[Any]) -> Iterable[Any]:
        """The rows of `sql`, whose `IN (...)` stands for any number of `values`."""

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """New rows, in the quickest way that there is."""


class Database(Protocol):
    label: str
    """How messages name it. It has no password."""

    def reading(self) -> AbstractContextManager[Connection]:
        """A consistent view of the committed data."""

    def writing(self, *, alone: bool = False) -> AbstractContextManager[Connection]:
        """A transaction that is durable when the block ends, and undone if it raises.

        It holds each scope that it reads. With `alone`, no other write runs at all.
        """

    def confirm(self) -> None:
        """Return when all that has been read is as durable as a write of our own would be."""

    def scrub(self) -> None:
        """Remove what is left of deleted data from the database's files, where that is possible."""

    def holds(self, path: Path) -> bool:
        """Whether this is one of its own files, which nothing else in the process may open."""

    def size(self) -> int:
        """In bytes."""

    def check_files(self) -> list[str]:
        """What is wrong below the level of tables."""

    def close(self) -> None: ...
