"""What the rest of memsift asks of a database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

_VALUES_PER_STATEMENT = 500


class Connection(Protocol):
    """One open transaction. Statements use `?` for their parameters."""

    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Any: ...
    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> Any: ...


class Database(Protocol):
    label: str
    """How messages name it."""

    def reading(self) -> AbstractContextManager[Connection]:
        """A consistent view of the committed data."""

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that is durable when the block ends, and undone if it raises."""

    def scrub(self) -> None:
        """Remove what is left of deleted data from the database's files."""

    def holds(self, path: Path) -> bool:
        """Whether this is one of its own files, which nothing else in the process may open."""

    def size(self) -> int:
        """In bytes."""

    def check_files(self) -> list[str]:
        """What is wrong below the level of tables."""

    def copy_to(self, path: Path) -> None:
        """Write the committed data of one moment into an empty file."""

    def close(self) -> None: ...


def execute_in(
    db: Connection, sql: str, leading: Sequence[Any], values: Iterable[Any]
) -> Iterator[Any]:
    """The rows of `sql`, whose `{}` stands for a list of any number of `values`."""
    listed = list(values)
    for at in range(0, len(listed), _VALUES_PER_STATEMENT):
        chunk = listed[at : at + _VALUES_PER_STATEMENT]
        yield from db.execute(sql.format(",".join("?" * len(chunk))), [*leading, *chunk]).fetchall()
