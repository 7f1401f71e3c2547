"""Turn SQLite's errors into messages that say what to do."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.base import LOCKED

NOT_A_STORE = "is not a memsift store, or its header is damaged"

_ADVICE = {
    "SQLITE_BUSY": LOCKED,
    "SQLITE_CANTOPEN": "cannot be opened; check its permissions and its folder's",
    "SQLITE_CORRUPT": "is damaged; restore it from a backup",
    "SQLITE_FULL": "cannot grow: the disk is full. The write was undone",
    "SQLITE_IOERR": "could not be read or written; check the disk and its free space",
    "SQLITE_NOTADB": NOT_A_STORE,
    "SQLITE_READONLY": "is read-only; to search it, open it with read_only=True",
}


@contextmanager
def explained(label: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _explain(error, label) from error


def _explain(error: sqlite3.Error, label: str) -> StoreError:
    advice = _ADVICE.get(kind := kind_of(error), "failed")
    if kind in ("SQLITE_READONLY", "SQLITE_CANTOPEN") and os.access(label, os.W_OK):
        beside = (Path(label + ending) for ending in ("-wal", "-shm"))
        if foreign := [one.name for one in beside if one.exists() and not os.access(one, os.W_OK)]:
            advice = f"is locked by {' and '.join(foreign)}, which this account may not write. "
            advice += "Close the store everywhere, and give those files to its owner"
    return StoreError(f"{label} {advice} ({error}).")


def kind_of(error: sqlite3.Error) -> str:
    """The name of its primary result code, such as SQLITE_BUSY."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
