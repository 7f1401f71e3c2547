"""Take the items of files into a store, batch by batch, and keep the record of them."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from retrieval.core.memory import Identity
from retrieval.engine.open_store import OpenStore
from retrieval.store import items
from retrieval.store.items import Item, State, key_of, mark_of
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.store.scope_writer import ScopeWriter
from retrieval.write.batch import Batch
from retrieval.write.entries import Entry
from retrieval.write.lookup import Choices, Pending
from retrieval.write.matching import Matcher
from retrieval.write.offers import Offered, with_earlier_id
from retrieval.write.writer import Plan, Writer

T = TypeVar("T")
Pages = Callable[[], Iterable[Sequence[Offered]]]
"""A file's items from its start, some at a time."""


class _Overtaken(Exception):
    """Another process has taken items of this file since they were looked for."""


class Intake:
    def __init__(
        self, store: OpenStore, choices: Choices, limits: tuple[float, float], *, dry_run: bool
    ) -> None:
        """`limits` are the most items, and the most characters, for one transaction."""
        self.counts: Counter[str] = Counter()
        self.waiting: list[tuple[str, str, str, dict[str, Any]]] = []
        """The scope, id and place of each memory whose links have not been made, and those."""
        self.advance: Callable[[int], object] = lambda _: None
        """Is told how many more items are done."""
        self.writer = None if dry_run else Writer(store)
        self._store, self._choices, self._limits = store, choices, limits
        self._pending: dict[str, list[Pending]] = defaultdict(list)
        self._ids: set[tuple[str, str]] = set()
        self._characters = 0
        self._seen: dict[str, int] = {}
        """By scope, the serial up to which the file in hand has been matched."""

    def take(self, path: str, pages: Pages, *, needs_matching: bool) -> None:
        """`needs_matching` if some items are known by their words, or belong to a fork."""
        if not needs_matching:
            for one in (one for page in pages() for one in page):
                self._queue(Pending(one, path))
            return None
        self.flush()
        before = self.counts.copy()
        while True:
            try:
                return self._take_matched(path, pages)
            except _Overtaken:
                # What this run has written will be counted again, as unchanged.
                new = self.counts - before
                self.counts["unchanged"] = before["unchanged"] - new["added"] - new["replaced"]
            finally:
                self._seen = {}

    def flush(self) -> None:
        pending, self._pending = self._pending, defaultdict(list)
        self._ids, self._characters = set(), 0
        batches: dict[str, Batch] = {}
        seen = self._seen.copy()

        def plan(scope: ScopeReader) -> Plan:
            if scope.name in self._seen:
                newer = items.between(scope, self._seen[scope.name], scope.next_serial)
                if any(one.source == pending[scope.name][0].source for one in newer):
                    raise _Overtaken
            batches[scope.name] = Batch(scope, pending[scope.name], self._choices)
            entries, finish = batches[scope.name].plan()

            def end(writer: ScopeWriter, serials: Mapping[str, int]) -> None:
                if finish:
                    finish(writer, serials)
                seen[scope.name] = writer.next_serial

            return Plan(entries, finish and end)

        if self.writer and pending:
            self.writer.write(pending, plan)
        else:
            for name in pending:
                self._reading(name, plan)
        self._seen = {name: seen[name] for name in self._seen}
        for name, batch in batches.items():
            self.counts.update(batch.counts)
            self.advance(batch.counts.total())
            self.waiting += [(name, *one) for one in batch.waiting]

    def memories_of(self, name: str, is_gone: Callable[[str], bool], *, remove: bool) -> int:
        """Count the memories that only files which have gone still stand for, or remove them."""

        def find(scope: ScopeReader) -> tuple[list[Item], list[str]]:
            gone = {source for source, path in items.paths(scope).items() if is_gone(path)}
            rows = [one for one in items.having(scope, "source", gone) if one.state < State.DELETED]
            others = items.having(scope, "serial", (one.serial for one in rows))
            others = [one for one in others if one.source not in {*gone, items.UNKNOWN}]
            paths = items.paths(scope, (one.source for one in others))
            there = {source for source, path in paths.items() if Path(path).exists()}
            there.add(items.OBSERVED)
            kept = {one.serial for one in others if one.source in there}
            doomed = scope.by_serial(sorted({one.serial for one in rows} - kept))
            return rows, [one.record.id for one in doomed]

        def erase(writer: ScopeWriter) -> int:
            rows, doomed = find(writer)
            # A file that comes back is taken afresh, so no row may say that these were deleted.
            serials = (one.serial for one in writer.by_id(doomed).values())
            items.write(writer, [], [*rows, *items.having(writer, "serial", serials)])
            writer.delete(doomed)
            return len(doomed)

        rows, doomed = self._reading(name, find)
        return self.writer.remove(name, erase) if rows and remove and self.writer else len(doomed)

    def _take_matched(self, path: str, pages: Pages) -> None:
        matchers: dict[str, Matcher] = defaultdict(lambda: Matcher(key_of(path)))
        for name, page in _by_scope(pages):
            self._reading(name, partial(self._vote, matchers[name], page))
        sessions = {name: self._reading(name, matchers[name].name_sessions) for name in matchers}
        found: dict[str, deque[Item | None]] = defaultdict(deque)
        for name, page in _by_scope(pages):
            found[name] += self._reading(name, partial(matchers[name].match, page))
        started = self._seen.copy()
        for name, page in _by_scope(pages):
            matches = [found[name].popleft() for _ in page]
            matches = self._reading(name, partial(matchers[name].match_changed, page, matches))
            for one, match in zip(page, matches, strict=True):
                if chat := one.unnamed_chat:
                    kind = (one.record.session or "").rpartition(":")[0] or "chat"
                    fresh = f"{kind}:{key_of(path, chat, str(started[name])):016x}"
                    record = one.record._replace(session=sessions[name].get(chat) or fresh)
                    one = one._replace(entry=one.entry._replace(record=record))
                self._queue(Pending(one, path, match))
        self.flush()
        if self.writer:
            self.writer.write(matchers, lambda scope: matchers[scope.name].retire(scope))

    def _vote(self, matcher: Matcher, page: Sequence[Offered], scope: ScopeReader) -> None:
        self._seen.setdefault(scope.name, scope.next_serial)
        matcher.vote(scope, page)

    def _queue(self, one: Pending) -> None:
        entry = one.offered.entry
        if one.offered.identity != "words" and (entry.scope, entry.record.id) in self._ids:
            self.flush()
        self._ids.add((entry.scope, entry.record.id))
        self._pending[entry.scope].append(one)
        self._characters += one.offered.size
        if len(self._ids) >= self._limits[0] or self._characters >= self._limits[1]:
            self.flush()

    @retried
    def _reading(self, name: str, read: Callable[[ScopeReader], T]) -> T:
        with self._store.database.reading([name]) as db:
            return read(ScopeReader(db, name))


def load_corpus(store: OpenStore, entries: Sequence[Entry]) -> None:
    """The memories that a Retriever is made with are a source too, with no path."""
    repeats: Counter[bytes] = Counter()
    offered: list[Offered] = []
    for entry in entries:
        identity: Identity = "table" if entry.record.id else "words"
        own = entry if entry.record.id else with_earlier_id(entry, entry.record.text, repeats)
        previous = offered[-1].mark if offered else None
        offered.append(Offered(own, identity, mark_of(entry.record.text), previous))
    intake = Intake(store, Choices(replace=True, is_whole=True), (inf, inf), dry_run=False)
    intake.take("", lambda: [offered], needs_matching=True)


def _by_scope(pages: Pages) -> Iterator[tuple[str, list[Offered]]]:
    for page in pages():
        grouped = defaultdict(list)
        for one in page:
            grouped[one.entry.scope].append(one)
        yield from grouped.items()
