"""The newest snapshot of each scope that is in use: loaded on demand, evicted under a budget."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from datetime import tzinfo
from typing import TypeVar

from retrieval.index.snapshot import Snapshot
from retrieval.index.view import View
from retrieval.store.base import Database
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.system.forks import watch

T = TypeVar("T")

_OVERHEAD_BYTES = 20_000


class _Entry:
    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None
        self.building = threading.Lock()
        self.built_bytes = self.counted_bytes = 0
        self.erasures = 0
        """How often this process has erased something from the scope."""


class IndexCache:
    def __init__(self, database: Database, zone: tzinfo, budget_bytes: int) -> None:
        self._database, self._zone, self._budget = database, zone, budget_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._nbytes = 0
        self._lock = threading.Lock()
        watch(self)

    @retried
    def read(self, names: Sequence[str], work: Callable[[View], T]) -> T:
        """Do some work on these scopes as they are now. It may be begun again after an outage.

        The view's snapshots and its transaction are at one revision. So whatever a snapshot has
        left in the store can be read from there, and no lock is held during the work.
        """
        while True:
            entries = [self._entry(name) for name in names]
            # These were published before the transaction began, so they are not ahead of it.
            known, erasures = [one.snapshot for one in entries], [one.erasures for one in entries]
            with self._database.reading(names) as db:
                scopes, snapshots = [ScopeReader(db, name) for name in names], []
                for entry, scope in zip(entries, scopes, strict=True):
                    if snapshot := self._at(scope, entry, known.pop(0)):
                        snapshots.append(snapshot)
                if len(snapshots) == len(names):
                    try:
                        return work(View(snapshots, scopes))
                    finally:
                        for done in zip(names, entries, snapshots, erasures, strict=True):
                            self._account(*done)
            for entry in entries:
                # Waiting here takes no connection from the searches of other scopes.
                with entry.building:
                    pass

    def peek(self, name: str) -> Snapshot | None:
        """The last snapshot, if one is in memory. It may be behind the store."""
        entry = self._entries.get(name)
        return entry.snapshot if entry else None

    def forget_texts(self, name: str) -> None:
        """After an erasure, drop the memories that are kept, without waiting for a search."""
        if entry := self._entries.get(name):
            entry.erasures += 1
            if snapshot := entry.snapshot:
                snapshot.memories.drop()

    def forget(self, name: str) -> None:
        with self._lock:
            if entry := self._entries.pop(name, None):
                self._nbytes -= entry.counted_bytes

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._nbytes = 0

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._lock = threading.Lock()
            for entry in self._entries.values():
                entry.building = threading.Lock()

    def _entry(self, name: str) -> _Entry:
        with self._lock:
            entry = self._entries.get(name) or self._entries.setdefault(name, _Entry())
            self._entries.move_to_end(name)
            return entry

    def _at(self, scope: ScopeReader, entry: _Entry, old: Snapshot | None) -> Snapshot | None:
        """The snapshot at the reader's revision. None if another thread has got in first."""
        if old and (old.revision, old.lineage) == (scope.revision, scope.lineage):
            return old
        if entry.building.locked():
            return None
        with entry.building:
            if entry.snapshot is not old:
                return None
            # It is taken out meanwhile, because a failure may leave the shared arrays half filled.
            entry.snapshot = None
            new = old and old.successor(scope)
            del old  # Its memory is free before its replacement's is taken.
            new = new or Snapshot(scope, self._zone, self._budget // 2)
            entry.built_bytes, entry.snapshot = new.nbytes + _OVERHEAD_BYTES, new
            return new

    def _account(self, name: str, entry: _Entry, snapshot: Snapshot, erasures: int) -> None:
        """Record the entry's size, and evict the least recently used others until all fit."""
        if entry.erasures != erasures:
            # The work began before an erasure, so it may have kept what is now erased.
            snapshot.memories.drop()
        if (nbytes := entry.built_bytes + snapshot.kept_bytes) == entry.counted_bytes:
            return
        with self._lock:
            if self._entries.get(name) is entry:
                self._nbytes += nbytes - entry.counted_bytes
                entry.counted_bytes = nbytes
                self._entries.move_to_end(name)
                while self._nbytes > self._budget and len(self._entries) > 1:
                    self._nbytes -= self._entries.popitem(last=False)[1].counted_bytes
