"""Turn SQLite's errors into messages that say what to do."""

import sqlite3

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


def explain(error: sqlite3.Error, label: str) -> StoreError:
    return StoreError(f"{label} {_ADVICE.get(kind_of(error), 'failed')} ({error}).")


def kind_of(error: sqlite3.Error) -> str:
    """The name of its primary result code, such as SQLITE_BUSY."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
