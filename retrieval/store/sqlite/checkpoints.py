"""Copy the write-ahead log into the store's file, and leave nothing of it behind.

Before SQLite 3.51.3, a checkpoint that begins as another connection commits can lose writes:
https://sqlite.org/wal.html#walresetbug. No mode of checkpoint insists on the write lock. So the
automatic ones are off, and ours run while a second connection holds that lock. The commit after a
whole checkpoint starts the log afresh, and `journal_size_limit` makes it cut off the rest.
"""

import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.locks import FairSemaphore
from retrieval.store.sqlite import logfile
from retrieval.store.sqlite.connection import SqliteConnection, connect

_LARGE_BYTES = 4 << 20
_DELAY_SECONDS = 1.0
"""So long after a write, the file alone holds it, in case the process never closes the store."""
_OLD_READER_SECONDS, _LONGEST_PAUSE = 1, 0.05

Locked = Callable[[float], AbstractContextManager[SqliteConnection]]


class Checkpoints:
    def __init__(self, path: Path, writers: FairSemaphore, locked: Locked) -> None:
        """`locked` gives a write transaction by a deadline, to whoever holds `writers`."""
        self._path, self._writers, self._locked = path, writers, locked
        self._is_owed = False
        self._timer: threading.Timer | None = None

    def after_write(self) -> None:
        """The caller still holds `writers`. The write has been made, so this never raises."""
        if not (self._timer and self._timer.is_alive()):
            # A store that is dropped, or is still open at exit, must be free to close.
            self._timer = threading.Timer(_DELAY_SECONDS, self._later, [weakref.ref(self)])
            self._timer.daemon = True
            with suppress(RuntimeError):
                self._timer.start()
        if self._is_owed or logfile.size(self._path) > _LARGE_BYTES:
            with suppress(StoreError):
                salt = logfile.salt(self._path)
                self._run(deadline=0, pause=0)
                self._is_owed &= salt == logfile.salt(self._path)

    def empty_log(self, patience: float) -> str | None:
        """Leave in the log nothing that is in it now. Returns what prevented that."""
        # If this fails or is interrupted, the next write tries again.
        self._is_owed = True
        began, needed, pause = time.monotonic(), None, 0.0
        salt = logfile.salt(self._path)
        while salt and salt == logfile.salt(self._path):
            try:
                with self._writers.held(began + patience):
                    frames, copied = self._run(began + patience, pause)
            except StoreError as error:
                return str(error)
            if salt == logfile.salt(self._path):
                # A checkpoint stops short of the pages that an old reader still needs.
                has_old_reader = copied < (needed := needed or frames)
                waited = time.monotonic() - began
                if waited >= min(patience, _OLD_READER_SECONDS if has_old_reader else patience):
                    return "Another reader or writer is still using the log."
                pause = 0 if has_old_reader else min(waited, _LONGEST_PAUSE)
                # The longer it takes, the more of the time is left to other writers.
                time.sleep(min(0.002 + waited / 2, 0.2))
        self._is_owed = False
        return None

    def close(self) -> None:
        if timer := self._timer:
            timer.cancel()

    def _run(self, deadline: float, pause: float) -> tuple[int, int]:
        """Returns how many frames the log had, and how many of them are now in the file.

        pause: how long readers get to leave the log, with no new write to keep them there.
        """
        with self._locked(deadline) as db, closing(connect(logfile.uri(self._path, "rw"))) as other:
            time.sleep(pause)
            [(is_busy, frames, copied)] = other.rows("PRAGMA wal_checkpoint(PASSIVE)")
            latest = logfile.latest_commit(db)
            time.sleep(pause)
        if frames == copied and not is_busy:
            with self._locked(deadline) as db:
                logfile.note_in_file(db, latest)
        return max(frames, 0), max(copied, 0)

    @staticmethod
    def _later(reference: "weakref.ref[Checkpoints]") -> None:
        if self := reference():
            self._timer = None
            self.empty_log(_DELAY_SECONDS)
