"""Store a memory unless the scope holds it already."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from retrieval.index.filters import may_say
from retrieval.instants import current_instant, parse_period
from retrieval.memory import Record, Stored
from retrieval.open_store import OpenStore
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.text.sameness import plain_text
from retrieval.validation import check_fields
from retrieval.write.entries import Entry, new_entry
from retrieval.write.writer import Writer

_RESTATED = ("type", "importance", "expires_at", "supersedes", "pinned")


def remember(store: OpenStore, scope: str, fields: Mapping[str, Any]) -> tuple[str, bool]:
    """The memory's id, and whether it is new."""
    now = current_instant()
    entry, writer = new_entry(fields, scope, store.zone, now), Writer(store)
    if fields.get("id") is not None:
        writer.put([entry])
        return entry.record.id, True
    new, when = entry.record, fields.get("timestamp")
    period = None if when is None else parse_period(when, store.zone, "timestamp")
    known = _Known(store, scope, new.text)
    name = new.id

    def is_repeat(stored: Stored) -> bool:
        old = stored.record
        if period and (old.timestamp is None or not period[0] <= old.timestamp <= period[1]):
            return False
        # A memory has one such link. Moving it would bring back the fact that it had replaced.
        if new.supersedes and (
            new.supersedes == old.id or old.supersedes not in (None, new.supersedes)
        ):
            return False
        is_visible = stored.superseded_at is None and (
            old.expires_at is None or old.expires_at > now
        )
        return is_visible and _said(old) == _said(new)

    def plan(reader: ScopeReader) -> list[Entry]:
        nonlocal name
        repeats = filter(is_repeat, known.candidates(reader))
        if (found := max(repeats, key=lambda one: one.serial, default=None)) is None:
            name = new.id
            return [entry]
        name, restated = found.record.id, _restated(found.record, new, fields, store)
        return [] if restated == found.record else [Entry(scope, restated, repr(name))]

    writer.put_planned(scope, plan)
    return name, name == new.id


class _Known:
    """The memories that may have a text. The index finds them before the write takes its lock."""

    def __init__(self, store: OpenStore, name: str, text: str) -> None:
        @retried
        def look() -> tuple[list[str], object, int]:
            with store.indexes.current(name) as (index, scope):
                rows = index.matching(may_say(text), scope).nonzero()[0]
                return index.ids.of(rows), scope.lineage, scope.revision

        self._ids, self._lineage, self._revision = look()

    def candidates(self, scope: ScopeReader) -> Iterator[Stored]:
        """Those, and whatever other writers have stored since."""
        yield from scope.by_id(self._ids).values()
        for page in scope.written_since(self._revision if scope.lineage == self._lineage else 0):
            yield from page


def _said(record: Record) -> tuple[str, str]:
    return plain_text(record.text), plain_text(record.speaker or "")


def _restated(old: Record, new: Record, given: Mapping[str, Any], store: OpenStore) -> Record:
    """What the call says about the memory is kept. Its words, date and origin stay as they were."""
    changes = {name: getattr(new, name) for name in _RESTATED if given.get(name) is not None}
    merged = {
        "tags": [*old.tag_list, *new.tag_list],
        "metadata": json.loads(old.metadata or "{}") | json.loads(new.metadata or "{}"),
    }
    return old._replace(**changes, **check_fields(merged, store.zone))
