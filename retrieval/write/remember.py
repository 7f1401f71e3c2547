"""Store memories unless the scope holds them already."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any

from retrieval.core.instants import BEGINNING, current_instant, parse_period
from retrieval.core.memory import Record
from retrieval.core.validation import check_fields
from retrieval.engine.open_store import OpenStore
from retrieval.index.filters import may_say
from retrieval.index.view import View
from retrieval.store.reader import ScopeReader
from retrieval.text.sameness import plain_text
from retrieval.write.entries import Entry, new_entry, new_id
from retrieval.write.writer import Plan, Writer

Period = tuple[int, int]


def remember(store: OpenStore, scope: str, fields: Mapping[str, Any]) -> tuple[str, bool]:
    """The memory's id, and whether it is new."""
    entry, writer, now = (
        new_entry(fields, scope, store.zone, None),
        Writer(store),
        current_instant(),
    )
    when = fields.get("timestamp")
    period = None if when is None else parse_period(when, store.zone, "timestamp")
    known, outcome = Known(store, scope, [entry], period), [("", False)]
    # As in `add`, a timestamp of None says that the time is unknown.
    time = None if "timestamp" in fields else now

    def plan(reader: ScopeReader) -> Plan:
        new, restated, [name] = known.merge(reader, [entry], time, now, renews=True)
        outcome[0] = name, bool(new)
        return Plan([*new, *restated])

    writer.write([scope], plan)
    return outcome[0]


class Known:
    """The memories that some entries may repeat. The index finds them before any lock is taken."""

    def __init__(
        self, store: OpenStore, name: str, entries: Sequence[Entry], period: Period | None = None
    ) -> None:
        """`period` is what the caller meant by the entries' timestamp, such as a whole day."""

        def look(view: View) -> tuple[list[str], object, int, int]:
            [index] = view.snapshots
            rows = view.matching(may_say(one.record.text for one in entries)).nonzero()[0]
            return view.ids(rows), index.lineage, index.revision, index.span[1]

        self._ids, self._lineage, self._revision, self._latest = store.indexes.read([name], look)
        self._zone, self._period = store.zone, period

    def merge(
        self,
        scope: ScopeReader,
        entries: Sequence[Entry],
        time: int | None,
        now: int,
        *,
        renews: bool,
    ) -> tuple[list[Entry], list[Entry], list[str]]:
        """The new memories, the known ones as they must now read, and the id of each entry.

        time: that of the entries which have none. With `renews`, what they repeat may take it too.
        """
        said = self._visible(scope, now)
        new: dict[str, Entry] = {}
        restated: dict[str, Entry] = {}
        ids = []
        for entry in entries:
            record, alike = entry.record, said[_words(entry.record)]
            old = next(
                (one for one in reversed(alike.values()) if self._repeats(record, one)), None
            )
            if old:
                # Something later may have said otherwise, and must no longer seem the last word.
                is_behind = renews and (old.timestamp is None or old.timestamp < self._latest)
                record = _restated(old, entry, time if is_behind else None, self._zone)
                # Only a new link passes a pin on, because the user may have taken it off since.
                if old.id not in new and record.supersedes == old.supersedes:
                    entry = entry._replace(inherits_pin=False)
            else:
                when = time if record.timestamp is None else record.timestamp
                record = record._replace(id=record.id or new_id(), timestamp=when)
            (restated if old and old.id not in new else new)[record.id] = entry._replace(
                record=record
            )
            alike[record.id] = record
            ids.append(record.id)
        return [*new.values()], [*restated.values()], ids

    def _visible(self, scope: ScopeReader, now: int) -> dict[object, dict[str, Record]]:
        """Those that the index found, and whatever other writers have stored since."""
        since = scope.written_since(self._revision if scope.lineage == self._lineage else 0)
        found = [*scope.by_id(self._ids).values(), *(one for page in since for one in page)]
        said: dict[object, dict[str, Record]] = defaultdict(dict)
        for record, _, superseded_at, *_ in sorted(found, key=lambda one: one.serial):
            self._latest = max(self._latest, record.timestamp or BEGINNING)
            if superseded_at is None and (record.expires_at is None or record.expires_at > now):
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
    given = {
        n: v for n in ("type", "importance", "supersedes") if (v := getattr(new, n)) is not None
    }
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
        **given,
        **check_fields(merged, zone),
    )
