"""A line in which threads wait their turn, first come first served, up to a deadline.

It takes no lock of its own, so an interrupt cannot leave one held. Each change to the line is a
single operation on a list, which Python makes atomic.
"""

import math
import threading
import time
from collections.abc import Collection, Generator
from contextlib import suppress

from retrieval.errors import StoreError
from retrieval.forks import watch
from retrieval.store.interrupts import guarded


class Ticket:
    """A place in a line. It waits for earlier ones that need the same, or with `alone` for all."""

    def __init__(self, needs: Collection[str] = (), *, alone: bool = False) -> None:
        self.needs = frozenset(needs)
        self.alone = alone
        self.bell = threading.Lock()
        """Its thread sleeps by acquiring this, and is woken by a release."""

    def waits_for(self, other: "Ticket") -> bool:
        return self.alone or other.alone or not self.needs.isdisjoint(other.needs)


class Line:
    """Admits at most `limit` at once. One that waits too long gets a StoreError of `complaint`."""

    def __init__(self, complaint: str, limit: float = math.inf) -> None:
        self._complaint = complaint
        self._limit = limit
        self._tickets: list[Ticket] = []
        watch(self)

    @guarded
    def turn(self, ticket: Ticket, deadline: float) -> Generator[None, None, None]:
        try:
            try:
                self.join(ticket, deadline)
                yield
            finally:
                self.leave(ticket)
        except BaseException:
            # An interrupt may have cut the first attempt short.
            self.leave(ticket)
            raise

    def join(self, ticket: Ticket, deadline: float) -> None:
        """Wait until it is admitted. The caller must `leave`, even if this raises."""
        # The bell is set before each look at the line, so a ring that comes early is not lost.
        ticket.bell.acquire(blocking=False)
        self._tickets.append(ticket)
        while not self._admits(ticket, self._tickets.copy()):
            if (left := deadline - time.monotonic()) <= 0:
                raise StoreError(self._complaint)
            ticket.bell.acquire(timeout=left)

    def leave(self, ticket: Ticket) -> None:
        """Leaving twice is harmless."""
        with suppress(ValueError):
            self._tickets.remove(ticket)
        tickets = self._tickets.copy()
        for other in tickets:
            if other.bell.locked() and self._admits(other, tickets):
                with suppress(RuntimeError):
                    other.bell.release()

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._tickets.clear()

    def _admits(self, ticket: Ticket, tickets: list[Ticket]) -> bool:
        place = tickets.index(ticket)
        return place < self._limit and not any(map(ticket.waits_for, tickets[:place]))
