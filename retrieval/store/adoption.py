"""Make the record of sources for memories that were stored before there was one."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby, islice, pairwise
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from retrieval.core.instants import BEGINNING
from retrieval.core.memory import Record, Stored
from retrieval.store import items
from retrieval.store.items import ANY_MARK, ASSISTANT, ROLES, UNKNOWN, USER, Item, State, key_of
from retrieval.store.rows import name_key
from retrieval.store.scope_writer import ScopeWriter
from retrieval.text.capture import spoken

_OBSERVED_ID = re.compile("([0-9a-f]{10})-(-?[0-9]{1,7})[+]*")
"""What `observe` gave a turn in format 2: a hash of its words, and its position in the chat."""
_ID_OF_WORDS = re.compile(
    rf"(?s)[0-9a-f]{{20}}(-\d+)?|{_OBSERVED_ID.pattern}|[0-9a-f]{{16}}:.+"
    r"|(?!keep:|claude-code:|messenger:).+:(\d+-)?[0-9a-f]{16}(-\d+)?"
)
"""The record must not keep the key of such an id, which would confirm a guess at the text."""
_TURNS_AT_ONCE = 20_000
_WRITTEN_AT_ONCE = 1024


class _Turn(NamedTuple):
    item: Item
    position: int | None
    """None unless its id is like one that `observe` made."""
    fits_its_id: bool


def adopt(scope: ScopeWriter) -> None:
    """The scope has no record yet."""
    remaining = _rows(scope)
    while page := list(islice(remaining, _WRITTEN_AT_ONCE)):
        gone = [one for one in page if one.state == State.DELETED]
        fresh = zip(gone, scope.take_serials(len(gone)), strict=True)
        kept = (one for one in page if one.state != State.DELETED)
        items.write(scope, chain(kept, (one._replace(serial=at) for one, at in fresh)))


def _rows(scope: ScopeWriter) -> Iterator[Item]:
    # Only an export can have brought more deleted turns than the scope has used serials.
    allowance = iter(range(scope.next_serial + _TURNS_AT_ONCE))
    for _, alike in groupby(scope.by_session(), lambda one: name_key(one.record.session or "")):
        sessions: dict[str | None, _Session] = defaultdict(lambda: _Session(allowance))
        for stored in alike:
            yield from sessions[stored.record.session].add(stored)
        for session in sessions.values():
            yield from session.finish()


class _Session:
    """The memories of one session, or those of none, in the order in which they were stored."""

    def __init__(self, allowance: Iterator[int]) -> None:
        """Each row for a deleted turn uses up one of `allowance`."""
        self._allowance = allowance
        self._turns: list[_Turn] = []
        self._previous: int | None = None
        self._last_position, self._shift = -1, 0

    def add(self, stored: Stored) -> Iterator[Item]:
        record = stored.record
        session = key_of(record.session) if record.session and record.speaker else None
        text = record.text if session is None else spoken(record.text, record.speaker)
        item = Item(
            stored.serial,
            UNKNOWN,
            items.mark_of(text),
            self._previous,
            None if _ID_OF_WORDS.fullmatch(record.id) else key_of(record.id),
            record.time,
            items.fields_mark(record),
            session,
            ROLES.get(record.speaker or "", 0),
            place=stored.serial,
            # No source offers a turn in which nothing was said.
            is_current=int(bool(text.strip())),
            # A turn that was stored uncleaned cannot be compared with the one that is offered.
            state=State.TOUCHED if text == record.text else State.CORRECTED,
        )
        self._previous = item.mark if item.is_current else self._previous
        if session is None or not item.role:
            yield item
        elif found := _OBSERVED_ID.fullmatch(record.id):
            self._turns.append(_Turn(item, int(found[2]), was_observed_as(record, record.text)))
        else:
            self._turns.append(_Turn(item, None, True))
        if len(self._turns) >= _TURNS_AT_ONCE:
            yield from self.finish()

    def finish(self) -> Iterator[Item]:
        turns, self._turns = self._turns, []
        alike = [one for one in turns if one.position is not None]
        is_shortest = {one.position for one in alike} in ({0}, {0, 1})
        # A user's own ids can look like ours. So one must fit, in all but the shortest chat.
        if is_shortest or any(one.fits_its_id for one in alike):
            return self._observed(turns)
        self._last_position += len(turns)
        return (one.item for one in turns)

    def _observed(self, turns: list[_Turn]) -> Iterator[Item]:
        """The course of the chat leads back from the turn that was stored last."""
        first, end = self._last_position + 1, -1
        held: dict[int, list[Item]] = defaultdict(list)
        for item, position, fits_its_id in turns:
            if position is None:
                # An added or imported turn took the next position. Its place stays its serial.
                position = self._last_position + 1
                self._shift = item.serial - position
            if not fits_its_id:
                item = item._replace(mark=ANY_MARK, state=State.CORRECTED)
            before = held[position - 1][-1].mark if position - 1 in held else item.previous
            held[position].append(item._replace(place=position + self._shift, previous=before))
            self._last_position = max(self._last_position, position)
            end = position if position >= 0 else end
        child = None
        for position, lower in pairwise([*sorted(held, reverse=True), first - 1]):
            versions = held[position]
            parents = [one for one in versions if child is None or one.serial < child.serial]
            child = (parents or versions)[-1] if position <= end else None
            yield from (one if one is child else one._replace(is_current=0) for one in versions)
            for back, _ in zip(range(1, position - lower), self._allowance, strict=False):
                yield _deleted(child or versions[-1]._replace(is_current=0), back)


def _deleted(later: Item, back: int) -> Item:
    """The turn that stood so many places before `later`."""
    time, place = max(later.time - 1, BEGINNING), later.place - back
    role = USER + ASSISTANT - later.role if back % 2 else later.role
    turn = Item(-1, UNKNOWN, ANY_MARK, time=time, session=later.session, role=role, place=place)
    return turn._replace(is_current=later.is_current, state=State.DELETED)


def was_observed_as(turn: Record, text: str) -> bool:
    """Whether the turn has the id that format 2 gave these words."""
    said = f"{turn.session}\0{turn.speaker}\0{text.strip()}"
    return turn.id.startswith(xxh3_64_hexdigest(said.encode())[:10])
