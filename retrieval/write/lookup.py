"""Find the row of the record, and the memory, that each of some offered items stands for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from retrieval.core.memory import Stored
from retrieval.store import carried, items
from retrieval.store.items import UNKNOWN, Item, State, key_of, mark_of
from retrieval.store.reader import ScopeReader
from retrieval.write.matching import resemble, say_the_same
from retrieval.write.offers import Offered

_SURELY_AN_EDIT = 75


class Pending(NamedTuple):
    offered: Offered
    path: str
    """That of its file."""
    match: Item | None = None
    """Its row, if it is known by its words, is a fork's copy or was observed."""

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


class Lookup:
    """It reads all that it needs at once."""

    def __init__(self, scope: ScopeReader, pending: Sequence[Pending], choices: Choices) -> None:
        self._scope, self._choices = scope, choices
        named = [one for one in pending if one.offered.identity != "words"]
        ids = {one.offered.record.id for one in named}
        notes = [one.source for one in named if one.offered.identity == "note"]
        self._withdrawn = {r.previous: r for r in items.withdrawn_notes(scope)} if notes else {}
        exported = [item for one in named for item in carried.items_in(one.offered.carried)[:1]]
        alike = items.unnamed(scope, sorted({(one.mark, one.time) for one in exported}))
        # Of the many that may look alike, only those that stand where an exported item does count.
        placed = {key: row for row in alike for key in _positions(row)}
        rows = [
            *items.having(scope, "name", [*map(key_of, ids), *(i.name or 0 for i in exported)]),
            *items.having(scope, "source", notes),
            *filter(None, (self._withdrawn.get(one.offered.previous) for one in named)),
            *(placed[key] for one in exported for key in _positions(one) if key in placed),
            *filter(None, (one.match for one in pending)),
        ]
        records = (one.offered.record for one in pending)
        linked = (name for one in records for name in (one.supersedes, *one.sources) if name)
        self.by_id = scope.by_id(ids.union(linked), damaged=True)
        self.by_serial = {one.serial: one for one in self.by_id.values() if not one.damage}
        serials = {one.serial for one in rows} - self.by_serial.keys()
        self.by_serial |= {one.serial: one for one in scope.by_serial(sorted(serials))}
        self.rows: dict[int, list[Item]] = defaultdict(list)
        """By serial."""
        self._by: dict[tuple[object, ...], list[Item]] = defaultdict(list)
        for row in items.having(scope, "serial", serials | self.by_serial.keys()):
            self.rows[row.serial].append(row)
            for key in (("name", row.name), ("source", row.source), *_positions(row)):
                self._by[key].append(row)

    def row_of(self, one: Pending) -> Item | None:
        """From the item's own file, or else from another source. None if the item is new."""
        is_named = one.offered.identity != "words"
        for row in self.own_rows(one) if is_named else ():
            return row if row.mark == one.offered.mark or self._may_change(one, row) else None
        if match := one.match:
            now = [row.state for row in self.rows[match.serial] if row.source == match.source]
            return match._replace(state=max([match.state, *now]))
        if not is_named:
            return None
        renamed = self._withdrawn.get(one.offered.previous)
        if renamed and one.offered.identity == "note":
            # Its file's name is a part of its text, so its mark has changed although it has not.
            return renamed._replace(mark=one.offered.mark)
        return self._taken_elsewhere(one.offered) or self._under_its_id(one.offered)

    def own_rows(self, one: Pending) -> list[Item]:
        if one.offered.identity == "words":
            rows = self.rows[one.match.serial] if one.match else []
        elif one.offered.identity == "note":
            # Its id depends on which folder above it is imported.
            rows = [row for row in self._by["source", one.source] if row.name]
        else:
            rows = self._named(one.offered)
        return [row for row in rows if row.source == one.source]

    def clashes(self, one: Pending) -> bool:
        """Whether another source uses its id, which must be kept, for a different text."""
        held = self.by_id.get(one.offered.record.id)
        return bool(one.offered.needs_its_id and held and not held.damage and not self.row_of(one))

    def is_older_note(self, offered: Offered) -> bool:
        """Whether the store held it, just so, before there was a record."""
        rows = self._named(offered) if offered.identity == "note" else []
        return any((row.source, row.mark) == (UNKNOWN, offered.mark) for row in rows)

    def _named(self, offered: Offered) -> list[Item]:
        return self._by["name", key_of(offered.record.id)]

    def _may_change(self, one: Pending, row: Item) -> bool:
        """False if its memory also stands for an item of another file that is still there."""
        if one.offered.identity == "unique" or self._choices.replace:
            return True
        others = (i.source for i in self.rows[row.serial] if i != row and i.state < State.CORRECTED)
        return not any(Path(path).exists() for path in items.paths(self._scope, others).values())

    def _taken_elsewhere(self, offered: Offered) -> Item | None:
        """The same item may have come from a copy of its file, or may now come from an export."""
        for row in chain(self._named(offered)[::-1], self._exported(offered)):
            is_timely = row.time == offered.time or not offered.is_turn
            is_same = row.state >= State.CORRECTED or says(self.by_serial.get(row.serial), offered)
            if row.mark == offered.mark and is_timely and is_same:
                return row
        return None

    def _exported(self, offered: Offered) -> Iterator[Item]:
        """Only its place tells it from a twin. A twin that an export has named is not it."""
        for item in carried.items_in(offered.carried)[:1]:
            exact, near = (self._by[key] for key in _positions(item))
            yield from exact
            yield from (one for one in near if not any(r.name for r in self.rows[one.serial]))

    def _under_its_id(self, offered: Offered) -> Item | None:
        """A row for the memory that has the item's id, if that is a version of this item."""
        held = self.by_id.get(offered.record.id)
        if not held or held.damage:
            return None
        rows = self.rows[held.serial]
        is_older = all(row.source == UNKNOWN for row in rows)
        is_its_time = not offered.is_turn or held.record.timestamp == offered.record.timestamp
        if offered.identity == "unique" and offered.is_turn and is_older and is_its_time:
            # If it differs, it was corrected before there was a record, or was never cleaned.
            state = State.TOUCHED if says(held, offered) else State.CORRECTED
            return offered.as_item(held.serial, UNKNOWN, state)
        is_same = (
            (is_its_time and says(held, offered))
            or (is_its_time and offered.identity == "unique" and any(row.name for row in rows))
            or (offered.needs_its_id and self._choices.replace)
            or (offered.identity == "note" and is_older and self._is_edited(held, offered))
        )
        row = Item(held.serial, UNKNOWN, mark_of(held.record.text), state=State.TOUCHED)
        return row if is_same else None

    def _is_edited(self, held: Stored, note: Offered) -> bool:
        """Nothing says which folder an older note came from, so it is judged by its company."""
        is_alike = resemble(held.record.text, note.record.text, _SURELY_AN_EDIT)
        return is_alike or self._choices.is_known_folder


def _positions(row: Item) -> list[tuple[object, ...]]:
    """Keys for the item by its place, and by the item before it, as another store may hold it."""
    like = row.source, row.mark, row.time, row.fields, row.session
    return [(*like, "at", row.place), (*like, "after", row.previous)]


def says(stored: Stored | None, offered: Offered) -> bool:
    return bool(stored and say_the_same(stored.record.text, offered.record.text))
