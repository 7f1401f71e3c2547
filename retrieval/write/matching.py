"""Find in the record the items of one file that have no id, and so are known by their words."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from retrieval.core.instants import BEGINNING
from retrieval.store import items
from retrieval.store.items import OBSERVED, Item, State, fields_mark, key_of
from retrieval.store.reader import ScopeReader
from retrieval.text.secrets import masked
from retrieval.write.offers import Offered
from retrieval.write.writer import Plan

_MOST_COMPARED, _MOST_VOTES = 50, 8
_FEW = 20
"""Among so few items, one that has the mark of a deleted one is that one."""
_SURE_TURNS = 4
"""So many turns in a row are no chance, as "hi" and its reply are."""
_COMPARED_CHARACTERS = 10_000


def resemble(one: str, other: str, least: int = 60) -> bool:
    """Whether one text may be an edit of the other."""
    from rapidfuzz import fuzz

    return fuzz.ratio(one[:_COMPARED_CHARACTERS], other[:_COMPARED_CHARACTERS]) >= least


def say_the_same(stored: str, offered: str) -> bool:
    """Either may have had its credentials masked."""
    return stored == offered or masked(stored).strip() == masked(offered).strip()


def _may_say(scope: ScopeReader, item: Item, one: Offered) -> bool:
    """Only the mark is left of an item that was deleted or corrected."""
    return item.state >= State.CORRECTED or any(
        say_the_same(old.record.text, one.record.text) for old in scope.by_serial([item.serial])
    )


class Matcher:
    """For one file and one scope. No memory stands for two of the file's items.

    It is shown the file three times: to `vote`, to `match`, and to `match_changed` what is left.
    """

    def __init__(self, source: int) -> None:
        self._sessions: dict[str, int] = {}
        """For each unnamed chat that the scope holds already, the key of its session."""
        self._claimed: set[int] = set()
        self._source = source
        self._by_mark: dict[tuple[int, int], list[Item]] = {}
        self._waiting: dict[object, dict[int, Item]] = defaultdict(dict)
        self._lengths: Counter[str] = Counter()
        self._votes: Counter[tuple[str, int]] = Counter()
        self._voted: dict[tuple[str, int], Item] = {}
        self._turns: dict[tuple[str, str], dict[object, deque[Item]]] = {}
        self._left: dict[object, list[Item]] | None = None
        self._edited: Item | None = None
        self._unmatched = 0

    def vote(self, scope: ScopeReader, batch: Sequence[Offered]) -> None:
        turns = [one for one in batch if one.unnamed_chat]
        self._read(scope, ((one.mark, one.time) for one in turns))
        named = defaultdict(list)
        names = (key_of(one.record.id) for one in turns if one.identity != "words")
        for item in items.having(scope, "name", names):
            named[item.name].append(item)
        for one in turns:
            self._lengths[one.unnamed_chat] += 1
            own = named.get(key_of(one.record.id), ())
            alike = [i for i in own if i.mark == one.mark or i.source == self._source]
            alike = alike or self._by_mark[one.mark, one.time]
            is_dated = one.time != BEGINNING
            linked = (
                item
                for item in alike
                if item.previous == one.previous
                or (is_dated and None in (item.previous, one.previous))
            )
            for session, item in {i.session: i for i in islice(linked, _MOST_VOTES)}.items():
                self._votes[key := (one.unnamed_chat, session or 0)] += 1
                self._voted[key] = item

    def name_sessions(self, scope: ScopeReader) -> dict[str, str]:
        """A chat goes on in a stored session only if they share more than an opening."""
        taken, names = {0}, dict[str, str]()
        for (chat, session), votes in self._votes.most_common():
            if chat in self._sessions or session in taken:
                continue
            item = self._voted[chat, session]
            is_sure = item.source == self._source or votes >= min(self._lengths[chat], _SURE_TURNS)
            if not is_sure and (telling := votes + (item.time != BEGINNING)) > 1:
                is_sure = telling > 2 + (item.time == BEGINNING) or (
                    items.latest_turns(scope, session, 1)[0].serial == item.serial
                )
            if is_sure:
                self._sessions[chat] = session
                taken.add(session)
                turns = items.having(scope, "session", [session])
                live = [one.serial for one in turns if one.state < State.DELETED]
                for stored in scope.by_serial(live[:1]):
                    names[chat] = stored.record.session or ""
        return names

    def match(self, batch: Sequence[Offered], scope: ScopeReader) -> list[Item | None]:
        """For each, the row of the same item, if it is as it was or has only gained a time."""
        worded = [one for one in batch if one.identity == "words"]
        self._read(scope, ((one.mark, time) for one in worded for time in (one.time, BEGINNING)))
        earlier = scope.by_id(one.record.id for one in worded)
        serials = (one.serial for one in earlier.values())
        states = {row.serial: row.state for row in items.having(scope, "serial", serials)}
        found = []
        for one in batch:
            old = earlier.get(one.record.id)
            old = old if old and old.serial not in self._claimed else None
            # A corrected memory under its own id comes before an equal one under another.
            is_corrected = old and not say_the_same(old.record.text, one.record.text)
            item = self._same(scope, one) if one.identity == "words" and not is_corrected else None
            if old and not item:
                # If its text differs, it was corrected before there was a record.
                state = State.TOUCHED if old.record.text == one.record.text else State.CORRECTED
                item = one.as_item(old.serial, items.UNKNOWN, max(state, states.get(old.serial, 0)))
            copied = self._copy(scope, one) if one.parent or (one.is_chat and not item) else None
            found.append(self._claim(item or copied))
        self._unmatched += found.count(None)
        return found

    def match_changed(
        self, batch: Sequence[Offered], found: Sequence[Item | None], scope: ScopeReader
    ) -> list[Item | None]:
        return [
            item or (self._changed(scope, one) if one.identity == "words" else None)
            for one, item in zip(batch, found, strict=True)
        ]

    def _changed(self, scope: ScopeReader, one: Offered) -> Item | None:
        """Among the file's earlier items that nothing matched, the one that this was."""
        if self._left is None:
            self._left = defaultdict(list)
            # An import that was cut off may have changed the mark of the item before it.
            before, mark = {}, None
            for item in items.having(scope, "source", [self._source]):
                before[item.serial] = mark = item.mark if item.serial in self._claimed else mark
            for item in self._left_over(scope):
                self._left[item.mark].append(item)
                for mark in {item.previous, before[item.serial]}:
                    self._left["after", mark].append(item)
        edited, self._edited = self._edited, None
        nearby = [*self._left["after", one.previous], *self._left["after", edited and edited.mark]]
        for item in islice(self._unclaimed([*self._left[one.mark], *nearby]), _MOST_COMPARED):
            is_timely = item.time == one.time or BEGINNING in (item.time, one.time)
            if is_timely and (found := self._as_changed(scope, item, one)):
                self._edited = item
                return self._claim(found)
        return None

    def retire(self, scope: ScopeReader) -> Plan:
        """A deleted item that has left its file must not be taken for a new one with its mark."""
        deleted = (one for one in self._left_over(scope) if one.state == State.DELETED)
        rows = [one._replace(state=State.GONE) for one in deleted]
        return Plan(finish=(lambda writer, _: items.write(writer, rows)) if rows else None)

    def _left_over(self, scope: ScopeReader) -> list[Item]:
        own = self._unclaimed(items.having(scope, "source", [self._source]))
        return [one for one in own if one.name is None and one.state < State.GONE]

    def _as_changed(self, scope: ScopeReader, item: Item, one: Offered) -> Item | None:
        """Unless something else was recognised, the file may be another under the same name."""
        new, is_same_file = one.record, bool(self._claimed)
        if item.state >= State.CORRECTED:
            is_likely = is_same_file or item.previous == one.previous or self._unmatched <= _FEW
            return item if item.mark == one.mark and is_likely else None
        for old in (stored.record for stored in scope.by_serial([item.serial])):
            pairs = [(old.timestamp, new.timestamp), (old.speaker, new.speaker)]
            pairs += [] if one.unnamed_chat else [(old.session, new.session)]
            if any(None not in pair and pair[0] != pair[1] for pair in pairs[1:]):
                return None
            if not say_the_same(old.text, new.text):
                # A corpus has no path, and the next one need not be a later state of it.
                is_edit = self._source != key_of("") and resemble(old.text, new.text)
                return item if is_same_file and is_edit else None
            if any(after is None is not before for before, after in pairs):
                # It is read without a column that it was once read with. The memory keeps that.
                return one.as_item(item.serial, item.source, max(item.state, State.TOUCHED))
            is_fuller = any(before is None is not after for before, after in pairs)
            if is_same_file or is_fuller or fields_mark(old) == fields_mark(new):
                return item
        return None

    def _same(self, scope: ScopeReader, one: Offered) -> Item | None:
        record = one.record
        session = key_of(record.session) if record.session and record.speaker else None
        if one.unnamed_chat and not (session := self._sessions.get(one.unnamed_chat)):
            return None
        for time in dict.fromkeys((one.time, BEGINNING)):
            waiting = self._waiting.get((one.mark, time, fields_mark(record), session), {})
            alike = [*islice(waiting.values(), _MOST_COMPARED)]
            for item in sorted(self._unclaimed(alike), key=lambda i: i.previous != one.previous):
                is_placed = item.previous == one.previous or time != BEGINNING
                if (is_placed or item.state < State.CORRECTED) and _may_say(scope, item, one):
                    return waiting.pop(item.serial)
        return None

    def _copy(self, scope: ScopeReader, one: Offered) -> Item | None:
        """A fork begins with its parent's turns, and a chat's log repeats what was observed."""
        if (key := (one.record.session or "", one.parent)) not in self._turns:
            self._turns[key] = defaultdict(deque)
            for turn in items.having(scope, "session", [key_of(one.parent or key[0])]):
                if one.parent or turn.source == OBSERVED:
                    self._turns[key][turn.mark, turn.previous].append(turn)
        # The first turn of each call to `observe` has none before it.
        for previous in (one.previous,) if one.parent else (one.previous, None):
            waiting = self._turns[key].get((one.mark, previous))
            while waiting:
                item = waiting.popleft()
                if item.serial not in self._claimed and (one.parent or _may_say(scope, item, one)):
                    return one.as_item(item.serial, item.source, max(item.state, State.TOUCHED))
        if one.parent:
            self._turns[key].clear()
        return None

    def _read(self, scope: ScopeReader, wanted: Iterable[tuple[int, int]]) -> None:
        lacking = sorted(set(wanted) - self._by_mark.keys())
        self._by_mark |= {key: [] for key in lacking}
        for item in sorted(items.unnamed(scope, lacking), key=lambda i: i.source != self._source):
            self._by_mark[item.mark, item.time].append(item)
            key = item.mark, item.time, item.fields, item.session
            self._waiting[key].setdefault(item.serial, item)

    def _unclaimed(self, found: Iterable[Item]) -> Iterator[Item]:
        return (one for one in found if one.serial not in self._claimed)

    def _claim(self, item: Item | None) -> Item | None:
        if item:
            self._claimed.add(item.serial)
        return item
