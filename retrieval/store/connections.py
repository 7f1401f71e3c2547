"""Connections, shared between threads and never carried across a fork.

psycopg's own pool does not survive a fork, and reports any failure to connect as a timeout.
"""

import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Generic, Protocol, TypeVar

from retrieval.errors import StoreError
from retrieval.store.base import LOCK_SECONDS, lock_deadline
from retrieval.store.locks import FairSemaphore
from retrieval.system.forks import watch

_CLOSING_SECONDS = 5


class _Pooled(Protocol):
    @property
    def is_open(self) -> bool: ...

    def end(self) -> None:
        """Leave no transaction open."""

    def abandon(self) -> None:
        """The same after an interrupt, which may have stopped the driver anywhere."""

    def close(self) -> None: ...


C = TypeVar("C", bound=_Pooled)


class ConnectionPool(Generic[C]):
    """Lends at most `limit` at once. With `in_memory`, its one connection is the database.

    `connect` is given each connection's number, from 0. The lowest that is idle is lent first.
    """

    def __init__(
        self, connect: Callable[[int], C], label: str, limit: float, *, in_memory: bool = False
    ) -> None:
        self._connect = connect
        self._loans = FairSemaphore(f"{label} had no connection free for {LOCK_SECONDS} s.", limit)
        self._only = connect(0) if in_memory else None
        self._idle: list[tuple[int, int, C]] = []
        self._numbers = itertools.count()
        self._forking = ExitStack()
        self._closed = False
        watch(self)

    @contextmanager
    def lend(self, deadline: float) -> Iterator[C]:
        with self._loans.held(deadline):
            number, connection = self._take()
            try:
                try:
                    yield connection
                except Exception:
                    connection.end()
                    raise
                connection.end()
            except BaseException as error:
                if not isinstance(error, Exception):
                    connection.abandon()
                raise
            finally:
                if connection is not self._only and connection.is_open:
                    heapq.heappush(self._idle, (number, id(connection), connection))
                if self._closed:
                    self._close_all()

    def close_idle(self) -> None:
        self._numbers = itertools.count()
        with suppress(IndexError):
            while True:
                self._idle.pop()[-1].close()

    def close(self) -> None:
        """Waits a little for running transactions. One that outlasts that closes as it ends."""
        self._closed = True
        self.close_idle()
        deadline = time.monotonic() + _CLOSING_SECONDS
        with suppress(StoreError), self._loans.held(deadline, None):
            self._close_all()

    def before_fork(self) -> None:
        # A child would share a server's sockets, and inherit SQLite's record of its file locks
        # but not the locks. No transaction runs either, so no index is half updated.
        with suppress(StoreError):
            self._forking.enter_context(self._loans.held(lock_deadline(), None))
        self.close_idle()

    def after_fork(self, *, in_child: bool) -> None:
        self._forking.close()

    def _take(self) -> tuple[int, C]:
        if self._closed:
            raise StoreError("This Retriever is closed.")
        if self._only is not None:
            return 0, self._only
        with suppress(IndexError):
            number, _, connection = heapq.heappop(self._idle)
            return number, connection
        number = next(self._numbers)
        return number, self._connect(number)

    def _close_all(self) -> None:
        self.close_idle()
        if self._only is not None:
            self._only.close()
