"""A semaphore that serves threads in their order of arrival.

With `threading.Semaphore` a busy thread can overtake a waiting one for ever, and Ctrl-C just
after `acquire` loses a permit for good.
"""

import math
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from retrieval.errors import StoreError
from retrieval.system.forks import watch


class FairSemaphore:
    """Admits `limit` threads at once. One that misses its deadline gets a StoreError."""

    def __init__(self, complaint: str, limit: float = math.inf) -> None:
        self._complaint, self._limit = complaint, limit
        self._reset()
        watch(self)

    @contextmanager
    def held(self, deadline: float, names: Collection[str] | None = ()) -> Iterator[None]:
        """Those who share a name never hold it together. With None, it is held alone."""
        claim = object()
        try:
            with self._lock:
                self._claims[claim] = None if names is None else frozenset(names)
                while not self._admits(claim):
                    if time.monotonic() > deadline:
                        raise StoreError(self._complaint)
                    # It looks again by itself, in case Ctrl-C has stopped the notification.
                    self._changed.wait(0.1)
            yield
        finally:
            self._claims.pop(claim, None)
            if self._claims:
                with self._lock:
                    self._changed.notify_all()

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._reset()

    def _reset(self) -> None:
        self._claims: dict[object, frozenset[str] | None] = {}
        """The names that each holder or waiter needs, in the order of their arrival."""
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)

    def _admits(self, claim: object) -> bool:
        claims = self._claims.copy()
        own, earlier = claims[claim], list(claims.values())[: list(claims).index(claim)]
        return len(earlier) < self._limit and not any(
            own is None or other is None or own & other for other in earlier
        )
