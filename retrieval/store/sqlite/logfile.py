"""Notice a store or its write-ahead log being cut short, which SQLite itself can overlook.

The layouts are those of https://sqlite.org/fileformat.html and https://sqlite.org/walformat.html.
"""

import os
import sqlite3
import struct
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from retrieval.errors import StoreError
from retrieval.store.base import LOCK_SECONDS

_LOG_HEADER, _FRAME_HEADER, _INDEX_HEADER = 32, 24, 48

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's too.
_never_closed: dict[tuple[int, int], int] = {}


def check_remains(path: Path, log: Path) -> None:
    """Before anything that could write. It costs little unless something is odd."""
    # With a log, SQLite reads a missing page as zeros, and would copy the log over the remains.
    with suppress(FileNotFoundError), log.open("rb") as file:
        header = file.read(_LOG_HEADER)
        if len(header) == _LOG_HEADER and (page_size := int.from_bytes(header[8:12])):
            _check_log(path, file, header[16:24], _FRAME_HEADER + page_size)
            _check_pages(path, file, page_size)


def _check_log(path: Path, log: BinaryIO, salt: bytes, frame: int) -> None:
    def size() -> int:
        return os.fstat(log.fileno()).st_size - _LOG_HEADER

    # A crash may cut a frame too, but never one that the shared index has recorded.
    recorded = _recorded_frames(path, salt) if size() % frame else 0
    # It is asked again, in case a live writer has started the log afresh.
    if recorded and recorded * frame > size() and _recorded_frames(path, salt) == recorded:
        raise StoreError(
            f"{log.name} has been cut short, and acknowledged writes are missing. Restore a "
            f"backup; or, to open what is left, delete {path.name}-shm."
        )


def _check_pages(path: Path, log: BinaryIO, page_size: int) -> None:
    """Every page past the end of the store's file must be in the log."""
    uri = f"{path.as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, timeout=LOCK_SECONDS, uri=True)) as db:
        db.execute("BEGIN")
        count = db.execute("PRAGMA page_count").fetchone()[0]
        missing = set(range(path.stat().st_size // page_size + 1, count + 1))
        log.seek(_LOG_HEADER)
        while missing and (number := log.read(4)):
            missing.discard(int.from_bytes(number))
            log.seek(_FRAME_HEADER + page_size - 4, os.SEEK_CUR)
        # Some pages are rightly never written, so only a real read convicts.
        if missing and db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise StoreError(f"{path} is damaged: it has been cut short. Restore a backup.")


def _recorded_frames(path: Path, salt: bytes) -> int:
    """How many frames of the log with this salt were committed, by its shared index."""
    index = path.with_name(f"{path.name}-shm")
    if not (hasattr(os, "pread") and index.exists()):
        return 0
    # If another process removes it meanwhile, the log has gone too, which the caller allows for.
    status = index.stat()
    if (identity := (status.st_dev, status.st_ino)) not in _never_closed:
        _never_closed[identity] = os.open(index, os.O_RDONLY)
    first, second = (
        os.pread(_never_closed[identity], _INDEX_HEADER, at) for at in (0, _INDEX_HEADER)
    )
    is_sound = first == second and first[32:40] == salt
    return int(struct.unpack_from("=I", first, 16)[0]) if is_sound else 0
