"""Connections, shared between threads and never carried across a fork.

psycopg's own pool does not survive a fork, and reports any failure to connect as a timeout.
"""

import math
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from retrieval.errors import StoreError
from retrieval.forks import watch


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class ConnectionPool(Generic[C]):
    """Lends at most `limit` at once. With `in_memory`, its one connection is the database."""

    def __init__(
        self, connect: Callable[[], C], *, limit: float = math.inf, in_memory: bool = False
    ) -> None:
        self._connect = connect
        self._limit = 1 if in_memory else limit
        self._in_memory = in_memory
        self._idle: list[C] = []
        self._lent = 0
        self._pausing = 0
        self._closed = False
        self._changed = threading.Condition(threading.Lock())
        watch(self)

    def take(self) -> C:
        with self._changed:
            while self._pausing or self._lent >= self._limit:
                self._changed.wait()
            if self._closed:
                raise StoreError("This Retriever is closed.")
            self._lent += 1
            if self._idle:
                return self._idle.pop()
        try:
            return self._connect()
        except BaseException:
            self.give_back(None)
            raise

    def give_back(self, connection: C | None) -> None:
        """None if it is of no more use."""
        with self._changed:
            if self._lent >= self._limit or self._pausing:
                self._changed.notify_all()
            self._lent -= 1
            if connection is not None:
                self._idle.append(connection)

    def close_idle(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().close()

    def close(self) -> None:
        self._pause()
        self._closed = True
        self.close_idle()
        self._resume()

    def before_fork(self) -> None:
        # A child would share a server's sockets, and inherit SQLite's record of its file locks
        # but not the locks. No transaction runs either, so no index is half updated.
        self._pause()
        if not self._in_memory:
            self.close_idle()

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
