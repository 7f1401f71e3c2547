"""Lay a transcript against the record of its conversation, to find which turns are new.

A *run* is a stretch of messages that the record has in the same order. The last run that cannot be
chance says where the transcript stands: what follows it is new, or takes the place of what the
record has there.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from retrieval.core.memory import Stored
from retrieval.store.adoption import was_observed_as
from retrieval.store.items import ANY_MARK, ASSISTANT, Item, State
from retrieval.text.secrets import masked
from retrieval.text.traits import is_small_talk

_TELLING_CHARACTERS = 20
_SURE_LENGTH, _MOST_REPLIES = 3, 32
_MOST_STARTS = 32
"""A message that was said more often is looked for only at its latest places."""


class Offer(NamedTuple):
    """A message of the transcript, in the terms of the record."""

    role: int
    mark: int
    name: int | None
    text: str


class Step(NamedTuple):
    """A message that has to be stored."""

    at: int
    place: int
    replaces: Item | None = None
    is_current: bool = True


class _Run(NamedTuple):
    """The transcript's messages from `at` are the record's turns from `start`."""

    length: int
    start: int
    at: int


class Alignment:
    def __init__(
        self, record: Sequence[Item], offers: Sequence[Offer], load: Callable[[Item], Stored | None]
    ) -> None:
        """`record` is in the conversation's order. `load` gives an item's memory."""
        self.steps: list[Step] = []
        self.known: dict[int, Item] = {}
        """By their position, the messages that were taken before."""
        self.moved: list[Item] = []
        """The turns that leave the conversation's course, or return to it."""
        self.is_settled = False
        """Whether the earlier part of a longer record could change nothing."""
        self._record, self._offers, self.load = record, offers, load
        self._course = [one for one in record if one.is_current]
        self._offered = {one.mark for one in offers}
        self._counts = Counter(one.mark for one in self._course)
        self._uses_names, self._opening = True, 0
        self._by_chance: set[tuple[int, int]] = set()
        runs = self._choose()
        while runs and not self._is_exact(runs[-1]):
            runs = self._choose()
        if not runs and any(one.name for one in offers):
            # Some programs make up new ids whenever they rebuild a transcript.
            self._uses_names = False
            runs = [one for one in self._choose() if self._is_long(one)]
        for length, start, at in runs:
            self.known.update(enumerate(self._course[start : start + length], at))
        self._find_changes()
        self._fill_gaps(runs)
        self.is_settled = bool(runs) and not any(one.at < runs[-1].at for one in self.steps)
        self._go_on(runs[-1] if runs else _Run(0, len(self._course), self._count_replayed()))
        self.steps.sort()

    def grows(self, item: Item, offer: Offer) -> bool:
        """Whether the offer is a reply that was stored while it was still being streamed."""
        if not (offer.role == item.role == ASSISTANT and (text := self._text_of(item))):
            return False
        return offer.text.lstrip().startswith(text) or masked(offer.text).lstrip().startswith(text)

    def _choose(self) -> list[_Run]:
        """The longest run that is no chance, then the longest after that one, and so on."""
        course, count = self._course, len(self._offers)
        self._opening = 0
        while self._opening < min(len(course), count) and self._is_same(self._opening, 0):
            self._opening += 1
        whole = _Run(self._opening, 0, 0)
        if self._opening in (len(course), count) and not self._is_blank(whole):
            return [whole]
        chosen: list[_Run] = []
        start = at = 0
        waiting = sorted(map(_ranked, {whole, *self._runs()}))
        while waiting:
            run = heappop(waiting)[-1]
            if (rest := _after(run, start, at)).length <= 0:
                continue
            if rest != run:
                heappush(waiting, _ranked(rest))
            elif self._is_sure(run, at):
                chosen.append(run)
                start, at = run.start + run.length, run.at + run.length
        return chosen

    def _runs(self) -> Iterator[_Run]:
        course, offers = self._course, self._offers
        starts: dict[int | None, list[int]] = defaultdict(list)
        for start, item in enumerate(course):
            starts[item.mark].append(start)
            starts[item.name].append(start)
        at = max(self._opening - 1, 0)
        while course and at < len(offers):
            named = starts[offers[at].name] if offers[at].name else []
            reach = at + 1
            for start in {*starts[offers[at].mark][-_MOST_STARTS:], *named, len(course) - 1}:
                first = end = start
                while end < len(course) and self._is_same(end, at - start):
                    end += 1
                while end > start and first > 0 and self._is_same(first - 1, at - start):
                    first -= 1
                yield _Run(end - first, first, first + at - start)
                reach = max(reach, end + at - start - 1)
            at = reach

    def _is_same(self, start: int, shift: int) -> bool:
        """Whether the turn at `start` is the message that stands `shift` further on."""
        if not 0 <= start + shift < len(self._offers):
            return False
        item, offer = self._course[start], self._offers[start + shift]
        if self._by_chance and (item.serial, shift) in self._by_chance:
            return False
        if item.name and offer.name and self._uses_names:
            return item.name == offer.name
        if (item.mark == offer.mark and item.role == offer.role) or item.mark == ANY_MARK:
            return True
        is_unfinished = start == len(self._course) - 1 and item.mark not in self._offered
        return is_unfinished and self.grows(item, offer)

    def _is_sure(self, run: _Run, known: int) -> bool:
        """False if these may only have been said again. `known` messages are accounted for."""
        length, start, at = run
        course, offers = self._course, self._offers
        pairs = list(zip(course[start : start + length], offers[at : at + length], strict=True))
        if any(item.name and item.name == offer.name for item, offer in pairs):
            return True
        if self._is_blank(run):
            return False
        is_opening, is_followed = at == start == 0, at + length < len(offers)
        is_led_into = at <= max(known, self._opening)
        after = len(course) - start - length
        if length > 1:
            return self._is_long(run) or not after or (after == 1 and is_followed and is_led_into)
        is_rare = _is_telling(offers[at].text) and self._counts[course[start].mark] == 1
        if not after:
            return is_led_into or (is_rare and is_followed)
        if not is_followed:
            return is_led_into and is_rare and course[start].state < State.CORRECTED
        # One message and then a different one is most often a question that is asked again.
        # Only at the very end is it taken for a regenerated reply or an edited question.
        first = start + (3 if offers[at].role == ASSISTANT else 2)
        replies = course[first : start + _MOST_REPLIES]
        is_last_exchange = after < _MOST_REPLIES and all(one.role == ASSISTANT for one in replies)
        return is_last_exchange and is_led_into and (is_rare or is_opening)

    def _is_blank(self, run: _Run) -> bool:
        """Whether it has only turns whose words are gone, and so fits any messages."""
        for n in range(run.length):
            if (item := self._course[run.start + n]).mark != ANY_MARK:
                return False
            old = self.load(item)
            if old and was_observed_as(old.record, self._offers[run.at + n].text):
                return False
        return True

    def _is_long(self, run: _Run) -> bool:
        said = self._offers[run.at : run.at + run.length]
        is_telling = run.at == run.start == 0 or any(_is_telling(one.text) for one in said)
        return run.length >= _SURE_LENGTH or (run.length > 1 and is_telling)

    def _is_exact(self, run: _Run) -> bool:
        """Marks can agree by chance, so the words at a run's end are compared too."""
        item = self._course[run.start + run.length - 1]
        offer = self._offers[run.at + run.length - 1]
        if item.mark == offer.mark and not self._says(item, offer):
            self._by_chance.add((item.serial, run.at - run.start))
            return False
        return True

    def _says(self, item: Item, offer: Offer) -> bool:
        """Only the mark is left of a turn that was deleted or corrected."""
        text = self._text_of(item)
        return not text or text == offer.text.strip() or text == masked(offer.text).strip()

    def _text_of(self, item: Item) -> str:
        stored = self.load(item) if item.state < State.CORRECTED else None
        return stored.record.text.strip() if stored else ""

    def _find_changes(self) -> None:
        """A turn may have kept its id, or its beginning, and changed all the same."""
        named = {one.name: one for one in (*self._record, *self._course) if one.name}
        for at, offer in enumerate(self._offers):
            if not (item := self.known.get(at) or named.get(offer.name or 0)):
                continue
            self.known[at] = item
            if item.mark not in (offer.mark, ANY_MARK) and not self._is_stale(item, at):
                self.steps.append(Step(at, item.place, item, bool(item.is_current)))

    def _is_stale(self, item: Item, at: int) -> bool:
        """Whether the transcript ends in an earlier state of this turn, as a late retry does."""
        offer = self._offers[at]
        if at < len(self._offers) - 1 or offer.role != item.role:
            return False
        is_earlier = any(one.place == item.place and one.mark == offer.mark for one in self._record)
        text = self._text_of(item)
        is_part = offer.role == ASSISTANT and text.startswith(masked(offer.text).strip())
        return is_earlier or is_part

    def _fill_gaps(self, runs: Sequence[_Run]) -> None:
        """What stands before a run is kept from earlier, or is edited, or is a summary."""
        by_mark: dict[tuple[int, int], list[Item]] = defaultdict(list)
        for item in self._record if len(runs) > 1 or (runs and runs[0].at) else ():
            by_mark[item.role, item.mark].append(item)
        start = first = 0
        for run in runs:
            gap = run.at - first
            before = self._course[max(run.start - gap, 0) : run.start]
            pairs = zip(before, self._offers[first : run.at], strict=False)
            changed = sum(item.mark != offer.mark for item, offer in pairs)
            # What is as it was on both sides shows that these took the place of other turns.
            room = run.start - start
            is_held = room == gap or room > gap >= changed + _SURE_LENGTH
            is_edit = is_held and changed <= (2 if run.at > 2 else 1)
            for at in (one for one in range(first, run.at) if one not in self.known):
                offer, place = self._offers[at], self._course[run.start].place
                old = self._course[run.start - run.at + at] if is_edit else None
                if run.start == 0:
                    self.steps.append(Step(at, place - run.at + at))
                elif old and old.role == offer.role and old.mark != offer.mark:
                    self.steps.append(Step(at, old.place, old))
                elif same := self._among(by_mark[offer.role, offer.mark], at):
                    self.known[at] = same
                else:
                    self.steps.append(Step(at, place, is_current=False))
            start, first = run.start + run.length, run.at + run.length

    def _among(self, alike: Sequence[Item], at: int) -> Item | None:
        linked = (one for one in alike if at and one.previous == self._offers[at - 1].mark)
        equal = (one for one in alike if self._says(one, self._offers[at]))
        return next(linked, None) or next(equal, None)

    def _count_replayed(self) -> int:
        """How many messages at the start belong to a branch that the conversation has left."""
        links = {(one.previous, one.mark) for one in self._record if not one.is_current}
        offers, count = self._offers, 1
        while count < len(offers) and (offers[count - 1].mark, offers[count].mark) in links:
            count += 1
        return count if count > 1 and any(_is_telling(one.text) for one in offers[:count]) else 0

    def _old_reply(self) -> list[Item]:
        """If the last turn is an edited question, the reply that its earlier version got."""
        if not self._course or (last := self._course[-1]).role == ASSISTANT:
            return []
        versions = sum((o.place, o.previous) == (last.place, last.previous) for o in self._record)
        replies = [o for o in self._record if (o.place, o.role) == (last.place + 1, ASSISTANT)]
        return replies[-1:] if versions > 1 else []

    def _go_on(self, last: _Run) -> None:
        """After the last run come the new turns. If the record goes on too, it has forked."""
        first, end = last.at + last.length, last.start + last.length
        rest, left = range(first, len(self._offers)), self._course[end:] or self._old_reply()
        aside = {(one.place, one.previous, one.mark): one for one in self._record}
        place = self._course[end - 1].place if end else -1
        steps, returning, is_version = [], list[Item](), True
        for at, old in zip(rest, [*left, *[None] * len(rest)], strict=False):
            offer, place = self._offers[at], old.place if old else place + 1
            # Only the first message that differs, and the reply to it, are versions of others.
            is_first_or_reply = at == first or offer.role == ASSISTANT
            is_version &= bool(old and old.role == offer.role and is_first_or_reply)
            step = Step(at, place, old if is_version else None)
            back = aside.get((place, self._offers[at - 1].mark if at else None, offer.mark))
            if back and not back.is_current and len(returning) == at - first:
                returning.append(back)
                self.known[at] = back
                stored = self.load(back) if back.state < State.CORRECTED else None
                steps += [step] * bool(stored and stored.superseded_at is not None)
            elif at not in self.known and not (old and self._is_stale(old, at)):
                steps.append(step)
        # An old branch that is only offered again changes nothing. One that goes on is resumed.
        if any(one.at not in self.known for one in steps):
            self.steps += steps
            again = {one.at - first for one in steps}
            self.moved += [one._replace(is_current=0) for one in left]
            back_again = (one for n, one in enumerate(returning) if n not in again)
            self.moved += [one._replace(is_current=1) for one in back_again]


def _ranked(run: _Run) -> tuple[int, int, int, _Run]:
    return -run.length, run.at, -run.start, run


def _after(run: _Run, start: int, at: int) -> _Run:
    """The part of a run that lies past these positions."""
    cut = max(start - run.start, at - run.at, 0)
    return _Run(run.length - cut, run.start + cut, run.at + cut)


def _is_telling(text: str) -> bool:
    """Whether it is unlikely to be said twice, as "yes" and "go on" are."""
    return len(text) >= _TELLING_CHARACTERS and not is_small_talk(text)
