"""Decide which of some offered items are new, which have changed, and which must stay."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any, cast

from retrieval.core.memory import Record, Stored, as_json
from retrieval.core.validation import MAX_NAME_CHARACTERS
from retrieval.store import carried, items
from retrieval.store.items import OBSERVED, Item, State, fields_mark, key_of
from retrieval.store.reader import ScopeReader
from retrieval.store.scope_writer import ScopeWriter
from retrieval.write.entries import Entry, new_id
from retrieval.write.lookup import Choices, Lookup, Pending, says
from retrieval.write.offers import Offered
from retrieval.write.writer import Plan


class Batch:
    """It reads the scope, and changes nothing until its `plan` is carried out."""

    def __init__(self, scope: ScopeReader, pending: Sequence[Pending], choices: Choices) -> None:
        self.counts: Counter[str] = Counter()
        self.waiting: list[tuple[str, str, dict[str, Any]]] = []
        """The id and place of each memory whose links must wait for the rest of the import."""
        self._scope, self._pending, self._choices = scope, pending, choices
        self._held = Lookup(scope, pending, choices)
        self._entries: dict[str, Entry] = {}
        self._new: set[str] = set()
        self._written: list[tuple[Pending, str | int, int]] = []
        """The items whose rows are written, each with its memory's id or serial, and its state."""
        self._other_rows: list[Item] = []
        self._dropped: list[Item] = []

    def plan(self) -> Plan:
        for one in self._pending:
            row = self._held.row_of(one)
            old = row and self._held.by_serial.get(row.serial)
            if row and self._stays(one, row, old):
                self._keep(one, row)
            elif row and old:
                self._change(one, row, old)
            else:
                self._add(one)
        has_more = self._written or any(one.offered.history for one in self._pending)
        return Plan([*self._entries.values()], self._finish if has_more else None)

    def _stays(self, one: Pending, row: Item, old: Stored | None) -> bool:
        """What the user or another source has made of it wins, until the item itself changes."""
        offered = one.offered
        if row.mark != offered.mark or self._choices.again:
            return False
        if row.state >= State.CORRECTED:
            return True
        is_as_taken = (row.fields, row.time) == (fields_mark(offered.record), offered.time)
        is_only_ours = row.state == State.TAKEN and row.source == one.source
        return is_as_taken and not is_only_ours and says(old, offered)

    def _keep(self, one: Pending, row: Item) -> None:
        self.counts["unchanged"] += 1
        rows = self._held.rows[row.serial]
        # A memory that another source made need not be as this one would have made it.
        state = row.state if row.source == one.source else max(row.state, State.TOUCHED)
        if self._row(one, row.serial, state) not in rows:
            self._written.append((one, row.serial, state))
        if not rows:
            # The caller added it, so it must not go when this file does.
            self._other_rows.append(Item(row.serial, OBSERVED, row.mark))

    def _change(self, one: Pending, row: Item, old: Stored) -> None:
        is_touched = row.state != State.TAKEN and not self._choices.again
        record = _merged(old.record, one.offered.record, is_touched=is_touched)
        if record == old.record:
            self._keep(one, row._replace(state=min(row.state, State.TOUCHED)))
        else:
            self.counts["replaced"] += 1
            self._put(one, record, old.record, State.TOUCHED if is_touched else State.TAKEN)

    def _add(self, one: Pending) -> None:
        self.counts["added"] += 1
        self._dropped += self._held.own_rows(one)
        self._new.add(name := self._free_id(one.offered, one.path))
        self._put(one, one.offered.record._replace(id=name), None, State.TAKEN)

    def _free_id(self, offered: Offered, path: str) -> str:
        if offered.identity == "words":
            # In a new scope nothing can clash, so there a file gets the same ids on every run.
            is_first = path and not self._scope.key
            return f"{key_of(path, str(len(self._entries))):016x}" if is_first else new_id()
        held = self._held.by_id.get(name := offered.record.id)
        if name not in self._entries and (not held or held.damage):
            return name
        numbered = (f"{name[: MAX_NAME_CHARACTERS - 12]} ({number})" for number in count(2))
        return next(n for n in numbered if n not in self._entries and not self._scope.by_id([n]))

    def _put(self, one: Pending, record: Record, old: Record | None, state: State) -> None:
        """A new memory's links to those before it can close no cycle. Any others wait."""
        waiting = {}
        for field, names in (("supersedes", [record.supersedes]), ("derived_from", record.sources)):
            value, before = getattr(record, field), getattr(old, field, None)
            is_known = all(name in self._held.by_id or name in self._entries for name in names)
            must_wait = (old or not is_known) and not self._choices.is_whole
            if value is not None and value != before and must_wait:
                waiting[field] = value
                record = record._replace(**cast(Any, {field: before}))
        if waiting:
            self.waiting.append((record.id, one.offered.entry.label, waiting))
        self._entries[record.id] = Entry(self._scope.name, record, one.offered.entry.label)
        self._written.append((one, record.id, state))

    def _row(self, one: Pending, serial: int, state: int) -> Item:
        """A turn that was observed has its place in its session already."""
        row = one.offered.as_item(serial, one.source, state)
        is_observed = any(own.source == OBSERVED and own.session for own in self._held.rows[serial])
        return row._replace(session=None) if is_observed else row

    def _finish(self, writer: ScopeWriter, serials: Mapping[str, int]) -> None:
        rows, paths, records = self._other_rows.copy(), dict[int, str](), {}
        for one, key, state in self._written:
            serial = serials[key] if isinstance(key, str) else key
            rows.append(self._row(one, serial, state))
            paths |= {one.source: one.path} if state < State.DELETED and one.path else {}
            if key in self._new and one.offered.carried:
                records[serial] = one.offered.carried
        if records:
            carried.restore(writer, records)
        items.write(writer, rows, self._dropped)
        items.write_paths(writer, paths)
        offered = (one.offered for one in self._pending)
        writer.restore({one.record.id: one.history for one in offered if one.history})


def _merged(old: Record, new: Record, *, is_touched: bool) -> Record:
    """The memory of an item that has changed. What the user has added to it stays."""
    new = new._replace(id=old.id)
    if not is_touched:
        return new._replace(supersedes=new.supersedes or old.supersedes)
    # A file's own tags are in the metadata too, which tells them from the user's.
    theirs = json.dumps(json.loads(old.metadata or "{}").get("tags", ""), ensure_ascii=False)
    own = [one for one in old.tag_list if not re.search(rf"(?<!\w){re.escape(one)}(?!\w)", theirs)]
    tags = as_json([*dict.fromkeys([*new.tag_list, *own])])
    kept = (before if value is None else value for before, value in zip(old, new, strict=True))
    return Record._make(kept)._replace(tags=tags, pinned=old.pinned)
