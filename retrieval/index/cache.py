"""The scopes whose indexes are in memory: loaded on demand, evicted under a budget."""

import threading
from collections import OrderedDict
from collections.abc import Generator, Sequence
from datetime import tzinfo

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


class IndexCache:
    def __init__(self, database: Database, zone: tzinfo, budget_bytes: int) -> None:
        self._database = database
        self._zone = zone
        self._budget = budget_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._nbytes = 0
        self._lock = threading.Lock()
        self._turns = Line(f"A scope stayed busy with other searches for {LOCK_SECONDS} s.")
        watch(self)

    @guarded
    def current(self, name: str) -> Generator[Held, None, None]:
        """The scope's index and a view of the store, both at one revision, for this thread only."""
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
        # The transaction begins in this thread's turn, so it is never older than an index.
        with self._turns.turn(Ticket(names), lock_deadline()), self._database.reading() as db:
            held = [self._catch_up(entry, ScopeReader(db, name)) for name, entry in entries.items()]
            yield held
            for (index, scope), entry in zip(held, entries.values(), strict=True):
                growing = index.filters.nbytes + index.vocabulary.nbytes + index.tokens.nbytes
                stamp = index.lineage, index.revision, growing
                if entry.stamp != stamp:
                    entry.stamp = stamp
                    self._account(scope.name, entry, index.nbytes + _OVERHEAD_BYTES)

    def _catch_up(self, entry: _Entry, scope: ScopeReader) -> Held:
        # It is taken out meanwhile, so that a failure leaves no half-updated index behind.
        index, entry.index = entry.index, None
        if index is None or not index.catch_up(scope):
            del index  # Its memory is free before its successor's is taken.
            index = ScopeIndex(scope, self._zone)
            index.filters.room = self._budget // 2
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

    def _account(self, name: str, entry: _Entry, nbytes: int) -> None:
        """Record the entry's size, and evict the least recently used others until all fit."""
        with self._lock:
            if self._entries.get(name) is not entry:
                return
            self._nbytes += nbytes - entry.nbytes
            entry.nbytes = nbytes
            self._entries.move_to_end(name)
            while self._nbytes > self._budget and len(self._entries) > 1:
                self._nbytes -= self._entries.popitem(last=False)[1].nbytes
