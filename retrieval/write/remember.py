"""Store a memory, or the facts drawn from some turns, unless the scope holds them already."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import Any

from retrieval.core.instants import BEGINNING, current_instant, parse_period
from retrieval.core.memory import Record, as_json
from retrieval.core.validation import check_fields
from retrieval.engine.open_store import OpenStore
from retrieval.index.filters import may_say
from retrieval.index.view import View
from retrieval.store import items
from retrieval.store.items import OBSERVED, Item, State, key_of, mark_of
from retrieval.store.reader import ScopeReader
from retrieval.text.sameness import plain_text
from retrieval.text.terms import terms
from retrieval.write.entries import Entry, new_entry, new_id
from retrieval.write.writer import Plan, Writer

Period = tuple[int, int]
_MOST_SOURCES = 8
_COMMON = 200
"""A word that more turns have says nothing about which of them a fact came from."""


def remember(store: OpenStore, scope: str, fields: Mapping[str, Any]) -> tuple[str, bool]:
    """The memory's id, and whether it is new."""
    entry, writer = new_entry(fields, scope, store.zone, None), Writer(store)
    now, when = current_instant(), fields.get("timestamp")
    period = None if when is None else parse_period(when, store.zone, "timestamp")
    known, outcome = Known(store, scope, [entry], now, period), [("", False)]
    # As in `add`, a timestamp of None says that the time is unknown.
    time = None if "timestamp" in fields else now

    def plan(reader: ScopeReader) -> Plan:
        new, restated, [name] = known.merge(reader, [entry], time, renews=True)
        outcome[0] = name, bool(new)
        return Plan([*new, *restated])

    writer.write([scope], plan)
    return outcome[0]


class Known:
    """The memories that some entries may repeat. The index finds them before any lock is taken."""

    def __init__(
        self, store: OpenStore, name: str, entries: Sequence[Entry], now: int, period: Period | None
    ) -> None:
        """`period` is what the caller meant by the entries' timestamp, such as a whole day."""

        def look(view: View) -> tuple[list[str], object, int, int]:
            [index] = view.snapshots
            rows = view.matching(may_say(one.record.text for one in entries)).nonzero()[0]
            return view.ids(rows), index.lineage, index.revision, index.span[1]

        self._ids, self._lineage, self._revision, self._latest = store.indexes.read([name], look)
        self._zone, self._now, self._period = store.zone, now, period

    def merge(
        self, scope: ScopeReader, entries: Sequence[Entry], time: int | None, *, renews: bool
    ) -> tuple[list[Entry], list[Entry], list[str]]:
        """The new memories, the known ones as they must now read, and the id of each entry.

        time: that of the entries which have none. With `renews`, what they repeat may take it too.
        """
        said = self._visible(scope)
        new: dict[str, Entry] = {}
        restated: dict[str, Entry] = {}
        ids = []
        for entry in entries:
            record, alike = entry.record, said[_words(entry.record)]
            repeated = (one for one in reversed(alike.values()) if self._repeats(record, one))
            if old := next(repeated, None):
                # Something later may have said otherwise, and must no longer seem the last word.
                is_behind = renews and (old.timestamp is None or old.timestamp < self._latest)
                record = _restated(old, entry, time if is_behind else None, self._zone)
                # Only a new link passes a pin on, because the user may have taken it off since.
                if old.id not in new and record.supersedes == old.supersedes:
                    entry = entry._replace(inherits_pin=False)
            else:
                when = time if record.timestamp is None else record.timestamp
                record = record._replace(id=record.id or new_id(), timestamp=when)
            target = restated if old and old.id not in new else new
            target[record.id] = entry._replace(record=record)
            alike[record.id] = record
            ids.append(record.id)
        return [*new.values()], [*restated.values()], ids

    def _visible(self, scope: ScopeReader) -> dict[object, dict[str, Record]]:
        """Those that the index found, and whatever other writers have stored since."""
        since = scope.written_since(self._revision if scope.lineage == self._lineage else 0)
        found = [*scope.by_id(self._ids).values(), *(one for page in since for one in page)]
        said: dict[object, dict[str, Record]] = defaultdict(dict)
        for record, _, superseded_at, *_ in sorted(found, key=lambda one: one.serial):
            self._latest = max(self._latest, record.timestamp or BEGINNING)
            has_expired = record.expires_at is not None and record.expires_at <= self._now
            if superseded_at is None and not has_expired:
                said[_words(record)][record.id] = record
        return said

    def _repeats(self, new: Record, old: Record) -> bool:
        if new.timestamp is not None:
            first, last = self._period or (new.timestamp, new.timestamp)
            if old.timestamp is None or not first <= old.timestamp <= last:
                return False
        # A memory has one such link. Moving it would bring back the fact that it had replaced.
        can_link = new.supersedes != old.id and old.supersedes in (None, new.supersedes)
        return not new.id and (can_link or not new.supersedes) and old.id not in new.sources


def _words(record: Record) -> tuple[str, str]:
    return plain_text(record.text), plain_text(record.speaker or "")


def _restated(old: Record, entry: Entry, time: int | None, zone: tzinfo) -> Record:
    """Its words stay. It becomes as current and as lasting as a new memory would have been."""
    new = entry.record
    merged = {
        "tags": [*old.tag_list, *new.tag_list],
        "metadata": json.loads(old.metadata or "{}") | json.loads(new.metadata or "{}"),
    }
    is_renewed = time is not None and new.timestamp is None
    return old._replace(
        timestamp=max(time or 0, old.timestamp or 0) if is_renewed else old.timestamp,
        expires_at=new.expires_at,
        # Told outright, it no longer goes with the turns that it was once drawn from.
        derived_from=new.derived_from and old.derived_from,
        pinned=old.pinned if entry.inherits_pin else new.pinned,
        type=new.type or old.type,
        importance=old.importance if new.importance is None else new.importance,
        supersedes=new.supersedes or old.supersedes,
        **check_fields(merged, zone),
    )


class Facts:
    """Those that a caller has drawn from a conversation's turns."""

    def __init__(self, store: OpenStore, session: str, given: Sequence[Entry], now: int) -> None:
        self._session, self._given, self._now = session, given, now
        self._known = Known(store, given[0].scope, given, now, None)

    def plan(
        self, scope: ScopeReader, turns: Sequence[Record], *, is_news: bool
    ) -> tuple[list[tuple[Entry, Item]], list[Entry]]:
        """The new facts with their rows of the record, and the known ones that have changed.

        is_news: the turns are new, so a known fact has been told again.
        """
        names = (self._item(one.record).name or 0 for one in self._given)
        rows = items.having(scope, "name", names)
        gone = {one.name for one in rows if one.state >= State.CORRECTED}
        # Without a new turn nothing has been told again, so a superseded fact stays so.
        serials = [] if is_news else [one.serial for one in rows]
        taken = {one.record.text for one in scope.by_serial(serials)}
        facts = (one for one in self._given if self._item(one.record).name not in gone)
        drawn = _drawn_from(turns, (one for one in facts if one.record.text not in taken))
        time = (turns[-1].timestamp if turns else None) or self._now
        new, restated, _ = self._known.merge(scope, list(drawn), time, renews=is_news)
        return [(one, self._item(one.record)) for one in new], restated

    def _item(self, fact: Record) -> Item:
        mark = mark_of(fact.text)
        return Item(-1, OBSERVED, mark, name=key_of(self._session, "fact", str(mark)))


def _drawn_from(turns: Sequence[Record], facts: Iterable[Entry]) -> Iterator[Entry]:
    """A fact rests on all of a few turns, or on those of many that share its rarest words."""
    ids, offered = [one.id for one in turns], {one.id for one in turns}
    having: dict[str, list[int]] = defaultdict(list)
    for at, turn in enumerate(turns if len(turns) > _MOST_SOURCES else ()):
        for term in set(terms(turn.text)):
            having[term].append(at)
    for fact in facts:
        if offered.isdisjoint(sources := list(fact.record.sources)):
            shared: Counter[int] = Counter()
            for places in (having.get(term, []) for term in sorted(set(terms(fact.record.text)))):
                if len(places) <= _COMMON:
                    shared.update(dict.fromkeys(places, _COMMON // max(len(places), 1)))
            likeliest = sorted(at for at, _ in shared.most_common(_MOST_SOURCES))
            sources += [ids[at] for at in likeliest] or ids[-_MOST_SOURCES:]
        yield fact._replace(record=fact.record._replace(derived_from=as_json(sources)))
