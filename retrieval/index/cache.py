"""The scopes whose indexes are in memory: loaded on demand, evicted under a budget."""

import threading
from collections import OrderedDict
from collections.abc import Generator, Sequence
from datetime import tzinfo
from itertools import starmap

from retrieval.forks import watch
from retrieval.index.scope import ScopeIndex
from retrieval.store.base import LOCK_SECONDS, Database, lock_deadline
from retrieval.store.interrupts import guarded
from retrieval.store.reader import ScopeReader
from retrieval.store.turns import Line, Ticket

_OVERHEAD_BYTES = 20_000

Held = tuple[ScopeIndex, ScopeReader]


class _Entry:
    def __init__(self) -> None:
        self.index: ScopeIndex | None = None
        self.nbytes = 0
        self.stamp: object = None
        """Changes when `nbytes` may have."""

    def is_current(self, scope: ScopeReader) -> bool:
        index = self.index
        return bool(index and index.revision == scope.revision and index.lineage == scope.lineage)


class _Seat(Ticket):
    """A place among the threads that are using some scopes' indexes."""

    makes_changes = False

    def waits_for(self, other: Ticket) -> bool:
        return self.makes_changes and super().waits_for(other)


class IndexCache:
    """Any number of threads may read an index together, and it does not change under them.

    Threads come in through a door, one at a time for each scope. In the door, a thread looks at
    the store. If an index is behind, it waits for those inside to leave, and brings it up to date.
    """

    def __init__(self, database: Database, zone: tzinfo, budget_bytes: int) -> None:
        self._database = database
        self._zone = zone
        self._budget = budget_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._nbytes = 0
        self._lock = threading.Lock()
        busy = f"A scope stayed busy with other searches for {LOCK_SECONDS} s."
        self._door, self._inside = Line(busy), Line(busy)
        watch(self)

    @guarded
    def current(self, name: str) -> Generator[Held, None, None]:
        """The scope's index and a view of the store, both at one revision."""
        with self.several([name]) as [held]:
            yield held

    @guarded
    def several(self, names: Sequence[str]) -> Generator[list[Held], None, None]:
        """As `current`, for different scopes at one moment."""
        with self._lock:
            entries = {}
            for name in names:
                entries[name] = self._entries.get(name) or self._entries.setdefault(name, _Entry())
                self._entries.move_to_end(name)
        ticket, seat, deadline = Ticket(names), _Seat(names), lock_deadline()
        try:
            try:
                self._door.join(ticket, deadline)
                # The transaction begins in the door, so it is never older than an index.
                with self._database.reading(names) as db:
                    own = [(entry, ScopeReader(db, name)) for name, entry in entries.items()]
                    seat.makes_changes = not all(starmap(_Entry.is_current, own))
                    self._inside.join(seat, deadline)
                    held = list(starmap(self._catch_up, own))
                    self._door.leave(ticket)
                    yield held
                    for entry, (index, scope) in zip(entries.values(), held, strict=True):
                        self._account(scope.name, entry, index)
            finally:
                self._inside.leave(seat)
        except BaseException:
            # An interrupt may have cut the first attempt to leave short.
            self._inside.leave(seat)
            self._door.leave(ticket)
            raise

    def _catch_up(self, entry: _Entry, scope: ScopeReader) -> Held:
        if entry.index and entry.is_current(scope):
            return entry.index, scope
        # It is taken out meanwhile, so that a failure leaves no half-updated index behind.
        index, entry.index = entry.index, None
        if index is None or not index.catch_up(scope):
            del index  # Its memory is free before its successor's is taken.
            index = ScopeIndex(scope, self._zone, self._budget // 2)
        entry.index = index
        return index, scope

    def peek(self, name: str) -> ScopeIndex | None:
        """The index as it last was, if it is in memory. Another thread may be changing it."""
        entry = self._entries.get(name)
        return entry.index if entry else None

    def forget(self, name: str) -> None:
        with self._lock:
            if entry := self._entries.pop(name, None):
                self._nbytes -= entry.nbytes

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._nbytes = 0

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = threading.Lock()

    def _account(self, name: str, entry: _Entry, index: ScopeIndex) -> None:
        """Record the entry's size, and evict the least recently used others until all fit."""
        growing = index.filters.nbytes + index.vocabulary.nbytes + index.tokens.nbytes
        if entry.stamp == (stamp := (index.lineage, index.revision, growing)):
            return
        entry.stamp, nbytes = stamp, index.nbytes + _OVERHEAD_BYTES
        with self._lock:
            if self._entries.get(name) is not entry:
                return
            self._nbytes += nbytes - entry.nbytes
            entry.nbytes = nbytes
            self._entries.move_to_end(name)
            while self._nbytes > self._budget and len(self._entries) > 1:
                self._nbytes -= self._entries.popitem(last=False)[1].nbytes
