"""SQLite connections, shared between threads and never carried across a fork."""

import sqlite3
import threading
from collections.abc import Callable

from retrieval.errors import StoreError
from retrieval.forking import watch


class Pool:
    """Lends connections one at a time. With `single`, its one connection is the database."""

    def __init__(self, connect: Callable[[], sqlite3.Connection], *, single: bool) -> None:
        self._connect = connect
        self._single = single
        self._idle: list[sqlite3.Connection] = []
        self._lent = 0
        self._pausing = 0
        self._closed = False
        self._changed = threading.Condition(threading.Lock())
        watch(self)

    def take(self) -> sqlite3.Connection:
        with self._changed:
            while self._pausing or (self._single and self._lent):
                self._changed.wait()
            if self._closed:
                raise StoreError("This Retriever is closed.")
            connection = self._idle.pop() if self._idle else self._connect()
            self._lent += 1
            return connection

    def give_back(self, connection: sqlite3.Connection) -> None:
        with self._changed:
            self._lent -= 1
            self._idle.append(connection)
            if self._single or self._pausing:
                self._changed.notify_all()

    def close(self) -> None:
        self._pause()
        self._closed = True
        self._close_idle()
        self._resume()

    def before_fork(self) -> None:
        # A child inherits SQLite's record of its file locks but not the locks, and so would
        # write unprotected. No transaction runs either, so no index is half updated.
        self._pause()
        if not self._single:
            self._close_idle()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._pausing = 0
            self._changed = threading.Condition(threading.Lock())
        else:
            self._resume()

    def _pause(self) -> None:
        with self._changed:
            self._pausing += 1
            while self._lent:
                self._changed.wait()

    def _resume(self) -> None:
        with self._changed:
            self._pausing -= 1
            self._changed.notify_all()

    def _close_idle(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().close()
