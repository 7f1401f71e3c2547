"""Decide which of some offered items are new, which have changed, and which must stay."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

from retrieval.memory import Record, Stored
from retrieval.store import carried, items
from retrieval.store.items import UNKNOWN, Item, State, fields_mark, key_of, mark_of
from retrieval.store.reader import ScopeReader
from retrieval.store.writer import ScopeWriter
from retrieval.write.entries import Entry, new_id
from retrieval.write.matching import resemble, say_the_same
from retrieval.write.offers import Offered, merged
from retrieval.write.writer import Plan

_SURELY_AN_EDIT = 75


class Pending(NamedTuple):
    offered: Offered
    path: str
    """That of its file."""
    match: Item | None = None
    """Its row, if it is known by its words."""

    @property
    def source(self) -> int:
        return key_of(self.path)


class Choices(NamedTuple):
    again: bool = False
    replace: bool = False
    is_whole: bool = False
    """All is written in one transaction, so no link need wait."""
    is_known_folder: bool = False
    """Some of its notes are those that the store held before there was a record."""


class Batch:
    """It reads the scope, and changes nothing until its `plan` is carried out."""

    def __init__(self, scope: ScopeReader, pending: Sequence[Pending], choices: Choices) -> None:
        self.counts: Counter[str] = Counter()
        self.waiting: list[tuple[str, str, dict[str, Any]]] = []
        """The id and place of each memory whose links must wait for the rest of the import."""
        self._scope, self._pending, self._choices = scope, pending, choices
        records = [one.offered.entry.record for one in pending]
        named = [one for one in pending if one.offered.identity != "words"]
        exported = [i for one in named for i in carried.items_in(one.offered.carried)[:1]]
        rows = [
            *items.having(scope, "name", (key_of(one.offered.entry.record.id) for one in named)),
            *items.having(
                scope, "source", (o.source for o in named if o.offered.identity == "note")
            ),
            *items.having(scope, "name", (one.name for one in exported if one.name)),
            *items.unnamed(scope, [(one.mark, one.time) for one in exported]),
        ]
        linked = (name for one in records for name in (one.supersedes, *one.sources) if name)
        self._held = scope.by_id(
            {*(o.offered.entry.record.id for o in named), *linked}, damaged=True
        )
        serials = {one.serial for one in (*rows, *filter(None, (one.match for one in pending)))}
        self._memories = {one.serial: one for one in scope.by_serial(sorted(serials))}
        self._memories |= {one.serial: one for one in self._held.values() if not one.damage}
        self._rows: dict[object, dict[Item, None]] = defaultdict(dict)
        for row in (*rows, *items.having(scope, "serial", serials | self._memories.keys())):
            for key in (row.serial, ("name", row.name), ("file", row.source), (row.mark, row.time)):
                self._rows[key][row] = None
        self._entries: dict[str, Entry] = {}
        self._written: list[tuple[Pending, str | int, int]] = []
        """Each with its memory's id or serial, and its state."""
        self._dropped: list[Item] = []
        self._new: set[str] = set()

    def clashes(self) -> Iterable[Pending]:
        """The rows of tables whose ids other sources use for different texts."""
        for one in self._pending:
            old = self._held.get(one.offered.entry.record.id)
            if one.offered.identity == "table" and old and not old.damage and not self._row(one):
                yield one

    def knows_a_note(self) -> bool:
        return any(
            (row.source, row.mark) == (UNKNOWN, offered.mark)
            for offered in (one.offered for one in self._pending if one.offered.identity == "note")
            for row in self._rows["name", key_of(offered.entry.record.id)]
        )

    def plan(self) -> Plan:
        for one in self._pending:
            row = self._row(one)
            old = row and self._memories.get(row.serial)
            if row and self._stays(one.offered, row, old):
                self._keep(one, row)
            elif row and old:
                self._change(one, row, old)
            else:
                self._add(one)
        has_more = self._written or any(one.offered.history for one in self._pending)
        return Plan([*self._entries.values()], self._finish if has_more else None)

    def _row(self, one: Pending) -> Item | None:
        """The row that stands for this item, from its own file or else from another."""
        offered, record = one.offered, one.offered.entry.record
        if one.match:
            now = [row.state for row in self._rows[one.match.serial] if row[:2] == one.match[:2]]
            return one.match._replace(state=max([one.match.state, *now]))
        if offered.identity == "words":
            return None
        held = self._held.get(record.id)
        for row in self._own_rows(one):
            return row if row.mark == offered.mark or self._is_ours(one, row) else None
        named = [*reversed(self._rows["name", key_of(record.id)])]
        for item in carried.items_in(offered.carried)[:1]:
            named += [row for row in self._rows[item.mark, item.time] if row.source == item.source]
        is_turn = record.session and record.speaker
        for row in named:
            old = self._memories.get(row.serial)
            is_same = row.mark == offered.mark and (row.time == offered.time or not is_turn)
            if is_same and (row.state >= State.CORRECTED or self._says(old, record)):
                return row
        if not held or held.damage:
            return None
        row = Item(held.serial, UNKNOWN, mark_of(held.record.text), state=State.TOUCHED)
        is_recorded = any(other.source != UNKNOWN for other in self._rows[held.serial])
        if offered.identity == "unique":
            if is_turn and not is_recorded and held.record.timestamp == record.timestamp:
                # It was stored before there was a record, and may have been corrected since.
                return offered.as_item(held.serial, UNKNOWN, self._state_of(held, record))
            is_same = held.record.timestamp == record.timestamp or not is_turn
        elif offered.identity == "note" and not is_recorded:
            is_edit = resemble(held.record.text, record.text, _SURELY_AN_EDIT)
            is_same = is_edit or self._choices.is_known_folder
        else:
            is_same = offered.identity == "table" and self._choices.replace
        is_copy = self._says(held, record) and (
            held.record.timestamp == record.timestamp or not is_turn
        )
        return row if is_same or is_copy else None

    def _own_rows(self, one: Pending) -> list[Item]:
        if one.match:
            return [row for row in self._rows[one.match.serial] if row.source == one.source]
        if one.offered.identity == "words":
            return []
        is_note, name = one.offered.identity == "note", key_of(one.offered.entry.record.id)
        rows = self._rows[("file", one.source) if is_note else ("name", name)]
        return [row for row in rows if row.source == one.source and row.name]

    def _is_ours(self, one: Pending, row: Item) -> bool:
        """False if its memory also stands for an item of another file that is still there."""
        if one.offered.identity == "unique" or self._choices.replace:
            return True
        others = (
            o.source for o in self._rows[row.serial] if o != row and o.state < State.CORRECTED
        )
        return not any(Path(path).exists() for path in items.paths(self._scope, others).values())

    def _stays(self, offered: Offered, row: Item, old: Stored | None) -> bool:
        """What the user has done wins, until the item itself changes."""
        if row.mark != offered.mark or self._choices.again:
            return False
        if row.state >= State.CORRECTED or old is None:
            return row.state >= State.CORRECTED
        record = offered.entry.record
        is_as_taken = (row.fields, row.time) == (fields_mark(record), offered.time)
        return is_as_taken and row.state == State.TOUCHED and self._says(old, record)

    def _says(self, old: Stored | None, record: Record) -> bool:
        return bool(old and say_the_same(old.record.text, record.text))

    def _state_of(self, old: Stored, record: Record) -> State:
        return State.TOUCHED if self._says(old, record) else State.CORRECTED

    def _keep(self, one: Pending, row: Item) -> None:
        self.counts["unchanged"] += 1
        if (own := one.offered.as_item(row.serial, one.source, row.state)) not in self._rows[
            row.serial
        ]:
            # A memory that another source made need not be as this one would have made it.
            state = row.state if row.source == one.source else max(own.state, State.TOUCHED)
            self._written.append((one, row.serial, state))

    def _change(self, one: Pending, row: Item, old: Stored) -> None:
        offered, is_own = one.offered, row.source == one.source
        if not is_own and self._stays(offered, row._replace(state=State.TOUCHED), old):
            return self._keep(one, row)
        is_touched = row.state != State.TAKEN and not self._choices.again
        record = merged(old.record, offered.entry.record, is_touched=is_touched)
        if record == old.record:
            return self._keep(
                one, row._replace(mark=offered.mark, state=min(row.state, State.TOUCHED))
            )
        self.counts["replaced"] += 1
        self._put(one, record, old.record, State.TOUCHED if is_touched else State.TAKEN)
        return None

    def _add(self, one: Pending) -> None:
        self.counts["added"] += 1
        self._dropped += self._own_rows(one)
        record = one.offered.entry.record
        name, held = record.id, self._held.get(record.id)
        if one.offered.identity == "words":
            # In a new scope nothing can clash, so there a file gets the same ids on every run.
            is_first = one.path and not self._scope.key
            name = f"{key_of(one.path, str(len(self._entries))):016x}" if is_first else new_id()
        elif name in self._entries or (held and not held.damage):
            numbered = (f"{name[:500]} ({number})" for number in count(2))
            name = next(
                n for n in numbered if n not in self._entries and not self._scope.by_id([n])
            )
        self._new.add(name)
        self._put(one, record._replace(id=name), None, State.TAKEN)

    def _put(self, one: Pending, record: Record, old: Record | None, state: State) -> None:
        """A new memory's links to those before it can close no cycle. Any others wait."""
        waiting = {}
        for field, names in (("supersedes", [record.supersedes]), ("derived_from", record.sources)):
            value, before = getattr(record, field), getattr(old, field, None)
            is_known = all(name in self._held or name in self._entries for name in names)
            must_wait = (old or not is_known) and not self._choices.is_whole
            if value is not None and value != before and must_wait:
                waiting[field] = value
                record = record._replace(**cast(Any, {field: before}))
        if waiting:
            self.waiting.append((record.id, one.offered.entry.label, waiting))
        self._entries[record.id] = Entry(self._scope.name, record, one.offered.entry.label)
        self._written.append((one, record.id, state))

    def _finish(self, writer: ScopeWriter, serials: Mapping[str, int]) -> None:
        rows, paths, records = [], dict[int, str](), {}
        for one, key, state in self._written:
            serial = serials[key] if isinstance(key, str) else key
            rows.append(one.offered.as_item(serial, one.source, state))
            paths |= {one.source: one.path} if state < State.DELETED and one.path else {}
            if key in self._new and one.offered.carried:
                records[serial] = one.offered.carried
        if records:
            carried.restore(writer, records)
        items.write(writer, rows, self._dropped)
        items.write_paths(writer, paths)
        offered = (one.offered for one in self._pending)
        writer.restore({one.entry.record.id: one.history for one in offered if one.history})
