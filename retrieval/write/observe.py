"""Store a conversation's new turns, and the facts drawn from them, in one transaction."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import compress, count
from operator import ne
from typing import Any

from retrieval import api
from retrieval.core.instants import BEGINNING, current_instant
from retrieval.core.memory import Memory, Record, Stored, as_json
from retrieval.core.validation import check_fields, check_name
from retrieval.engine.open_store import OpenStore
from retrieval.store import items
from retrieval.store.items import OBSERVED, ROLES, Item, State, key_of, mark_of
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.store.scope_writer import ScopeWriter
from retrieval.text.capture import spoken
from retrieval.text.secrets import masked
from retrieval.text.traits import estimate
from retrieval.write.alignment import Alignment, Offer, Step
from retrieval.write.entries import Entry, read_items
from retrieval.write.remember import Facts
from retrieval.write.transcripts import read_transcript
from retrieval.write.writer import Plan, Writer

_LOOK_BACK = 100
"""How many more of the record's turns are read at first than the transcript has."""
_LEAD = 32
"""How many unchanged messages are aligned before the first that differs."""
_MOST_ADDED, _ALL = 4, 2**62

Taken = list[tuple[Entry, Item]]
"""Each item's serial is settled only as its entry is written."""


class Observation:
    def __init__(
        self,
        store: OpenStore,
        scope: str,
        messages: Any,
        session: str,
        fields: Mapping[str, Any],
        mask_secrets: bool,
    ) -> None:
        api.check_options(fields, api.TurnFields, "observe")
        self._store, self._scope, self._mask_secrets = store, scope, mask_secrets
        self._session = check_name(session, "session")
        self._key = key_of(self._session)
        self._fields = check_fields(fields, store.zone)
        self._turns = read_transcript(messages)
        self._marks = [(ROLES[one.role], mark_of(one.text)) for one in self._turns]
        self._now = current_instant()

    @retried
    def preview(self) -> list[Memory]:
        with self._store.database.reading() as db:
            taken = self._take(ScopeReader(db, self._scope), needs_all=False)[0]
        records = (entry.record for entry, _ in taken)
        unsaved = (Stored(one, -1, None, None, *estimate(one.text), 0, None) for one in records)
        return [one.to_memory(self._scope) for one in unsaved]

    def store(self, facts: Iterable[api.Item]) -> list[str]:
        writer = Writer(self._store)
        given = read_items(facts, self._scope, None, self._store.zone, None)
        drawn = Facts(self._store, self._session, given, self._now) if given else None
        stored: list[str] = []

        def plan(scope: ScopeReader) -> Plan:
            taken, others, known = self._take(scope, needs_all=bool(drawn))
            restated: list[Entry] = []
            if drawn:
                turns = [entry.record for entry, _ in taken]
                turns = turns or [one.record for one in scope.by_serial(known)]
                # If every turn was deleted, so is what was drawn from them.
                if turns or not self._turns:
                    new, restated = drawn.plan(scope, turns, is_news=bool(taken))
                    taken += new

            def finish(held: ScopeWriter, serials: Mapping[str, int]) -> None:
                new = (item._replace(serial=serials[entry.record.id]) for entry, item in taken)
                items.write(held, [*others, *new])

            stored[:] = [entry.record.id for entry, _ in taken]
            entries = [entry for entry, _ in taken]
            return Plan(entries + restated, finish if taken or others else None)

        writer.write([self._scope], plan)
        return stored

    def _take(self, scope: ScopeReader, *, needs_all: bool) -> tuple[Taken, list[Item], list[int]]:
        """The new turns, the other rows of the record to write, and known turns' serials."""
        skipped = 0 if needs_all else self._count_unchanged(scope)
        offers = [self._offer(at) for at in range(skipped, len(self._turns))]
        load = cache(partial(_load, scope))
        for limit in (len(offers) + _LOOK_BACK, _ALL):
            rows = items.latest_turns(scope, self._key, limit)
            # Several sources may have given one turn. Our own row is the first, and the truest.
            record = list({one.serial: one for one in rows[::-1] if one.role}.values())[::-1]
            # A file's names for its turns are not those that `observe` would give them.
            record = [one if one.source == OBSERVED else one._replace(name=None) for one in record]
            record += (adopted := self._adopt(scope, rows))
            alignment = Alignment(record, offers, load)
            if alignment.is_settled or len(rows) < limit:
                break
        steps = [step._replace(at=step.at + skipped) for step in alignment.steps]
        moved = {one.serial: one for one in alignment.moved}
        for step in steps:
            if step.replaces:
                moved[step.replaces.serial] = step.replaces._replace(is_current=0)
        times = self._times(steps, record, skipped + max(alignment.known, default=0))
        planned = zip(steps, self._ids(scope, steps, record), times, strict=True)
        taken = [self._turn(*one, alignment) for one in planned]
        others = [*adopted, *(one._replace(source=OBSERVED) for one in moved.values())]
        return taken, others, [one.serial for _, one in sorted(alignment.known.items())]

    def _count_unchanged(self, scope: ScopeReader) -> int:
        """How many messages at the start of a long transcript need no closer look."""
        if len(self._marks) <= _LOOK_BACK:
            return 0
        stored = items.opening(scope, self._key, len(self._marks))
        same = next(compress(count(), map(ne, stored, self._marks)), len(stored))
        # The rest must lie against the record in only one way, so it must not repeat itself.
        kept = self._marks[max(same - _LEAD, 0) : same]
        return same - _LEAD if len(set(kept)) > _LEAD // 2 and same > _LEAD else 0

    def _offer(self, at: int) -> Offer:
        role, text, name, _ = self._turns[at]
        return Offer(*self._marks[at], key_of(self._session, role, name) if name else None, text)

    def _turn(self, step: Step, name: str, time: int, alignment: Alignment) -> tuple[Entry, Item]:
        turn, offer = self._turns[step.at], self._offer(step.at)
        text = masked(turn.text) if self._mask_secrets else turn.text
        record = Record(name, text, speaker=turn.role, session=self._session, **self._fields)
        record, has_grown = record._replace(timestamp=time), False
        if step.replaces and (old := alignment.load(step.replaces)):
            tags = as_json([*dict.fromkeys(old.record.tag_list + record.tag_list)])
            # Nothing is lost when the start of a reply gives way to all of it.
            if has_grown := alignment.grows(step.replaces, offer):
                record = old.record._replace(text=text, tags=tags)
            else:
                record = record._replace(supersedes=old.record.id, tags=tags)
        previous = self._marks[step.at - 1][1] if step.at else None
        item = Item(-1, OBSERVED, offer.mark, previous, offer.name, time, session=self._key)
        item = item._replace(role=offer.role, place=step.place, is_current=int(step.is_current))
        return Entry(self._scope, record, f"the turn {record.id!r}", not has_grown, has_grown), item

    def _ids(self, scope: ScopeReader, steps: Sequence[Step], record: Sequence[Item]) -> list[str]:
        """A message's own, if it is free. Any other follows from its place, not its words."""
        versions = Counter(one.place for one in record)
        chosen: dict[int, str] = {}
        for attempt in count():
            wanted = {}
            for at, step in enumerate(steps):
                if at not in chosen:
                    key = key_of(self._session, f"{step.place} {versions[step.place]} {attempt}")
                    own = None if attempt else self._turns[step.at].id
                    wanted[own or f"{key:016x}"[6:]] = at
            used = {*scope.by_id(wanted, damaged=True), *chosen.values()}
            chosen |= {at: name for name, at in wanted.items() if name not in used}
            if len(chosen) == len(steps):
                break
        return [chosen[at] for at in range(len(steps))]

    def _times(self, steps: Sequence[Step], record: Sequence[Item], last_known: int) -> list[int]:
        """Turns with one timestamp are ordered by insertion, so an equal one keeps their order."""
        dated = [one.time for one in record if one.time != BEGINNING]
        # A clock that went back must not put a turn before those that it follows.
        usual = self._fields.get("timestamp")
        usual = max([self._now, *dated[-1:]]) if usual is None else usual
        times: list[int] = []
        for step in reversed(steps):
            if (time := self._turns[step.at].time(self._store.zone)) is None:
                is_early = record and step.place < record[0].place
                time = min([usual, *dated[:1]]) - 1 if is_early else min([usual, *times[-1:]])
                if step.replaces and step.at < last_known:
                    time = step.replaces.time if step.replaces.time != BEGINNING else time
            times.append(time)
        return times[::-1]

    def _adopt(self, scope: ScopeReader, rows: Sequence[Item]) -> list[Item]:
        """What `add` has put into a session is its beginning, or its end if it is offered too."""
        newest = max((one.serial for one in rows), default=-1)
        first, adopted = rows[-1].place + 1 if rows else 0, list[Item]()
        for one in scope.in_session(self._session, _MOST_ADDED if rows else _ALL):
            if one.serial > newest and (role := ROLES.get(one.record.speaker or "")):
                mark = mark_of(spoken(one.record.text, one.record.speaker))
                if not rows or (role, mark) in self._marks:
                    row = Item(one.serial, OBSERVED, mark, time=one.record.time, session=self._key)
                    adopted.append(row._replace(role=role, place=first + len(adopted)))
        # The latest turn to be stored may be an edit of one that lies before these rows.
        serials = (one.serial for one in adopted if rows)
        return [] if any(one.session for one in items.having(scope, "serial", serials)) else adopted


def _load(scope: ScopeReader, item: Item) -> Stored | None:
    return next(iter(scope.by_serial([item.serial] * (item.state < State.DELETED))), None)
