"""Work out which turns of a transcript a session does not hold yet.

A turn's id is a hash of what was said, and its position in the conversation. So the stored ids
alone show where a transcript overlaps them, even after a turn was corrected. A position that is
missing belongs to a deleted turn, which must not be stored again.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest

from retrieval.memory import Record
from retrieval.query.messages import Message, newest_first
from retrieval.store.reader import ScopeReader
from retrieval.text.traits import is_small_talk
from retrieval.validation import MAX_TEXT_CHARACTERS, check_text

MAX_MESSAGES = 10_000
_LOOK_BACK = 500
"""How many more stored turns are compared than the transcript has."""
_TURN_ID = re.compile("([0-9a-f]{10})-(-?[0-9]{1,7})[+]*")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MOST_COMPARISONS = 200_000
_TELLING_CHARACTERS = 20
_SURE_MATCHES = 3


def read_transcript(messages: Any) -> list[Message]:
    """The user's and the assistant's turns, oldest first."""
    if isinstance(messages, list | tuple) and len(messages) > MAX_MESSAGES:
        raise ValueError(
            f"messages has {len(messages):,} messages; the limit is {MAX_MESSAGES:,}. "
            "Pass only the latest ones, or load a whole history with import_file."
        )
    # A stray byte in one message would otherwise make every later call of this chat fail.
    turns = [
        Message(role, _UNSTORABLE.sub("\ufffd", text)) for role, text in newest_first(messages)
    ]
    for turn in turns:
        check_text(turn.text, "a message", MAX_TEXT_CHARACTERS)
    return turns[::-1]


def new_turns(
    scope: ScopeReader, session: str, transcript: Sequence[Message], now: int
) -> list[Record]:
    """Their ids depend only on the transcript and on what the session holds."""
    most = len(transcript) + _LOOK_BACK
    records = [one.record for one in scope.in_session(session, most)]
    stored = _Session(session, records, is_whole=len(records) < most)
    hashes = [_hash(session, *turn) for turn in transcript]
    offset, places = stored.align(hashes, [_is_telling(turn.text) for turn in transcript])
    # Turns with one timestamp are ordered by insertion. A clock that went back must not matter.
    times = [one.timestamp for one in records if one.timestamp is not None and _is_ours(one)]
    turns = [
        Record(
            stored.free_id(hashes[at], offset + at),
            transcript[at].text,
            min([now, *times]) - 1 if offset + at < stored.first else max([now, *times[-1:]]),
            transcript[at].role,
            session,
        )
        for at in places
    ]
    taken = scope.by_id(one.id for one in turns)
    return [one for one in turns if one.id not in taken]


class _Overlap(NamedTuple):
    """The transcript's turn `at` has the position `offset + at` in the session."""

    score: int
    offset: int
    new: list[int]


class _Session:
    def __init__(self, name: str, records: Sequence[Record], *, is_whole: bool) -> None:
        self._positions: dict[str, list[int]] = defaultdict(list)
        self._held: dict[int, dict[str, int]] = defaultdict(dict)
        """At each position, the hash of each turn there and the order in which it was stored."""
        self._ids = {record.id for record in records}
        self._is_whole = is_whole
        self._latest = self._last = -1
        for order, record in enumerate(records):
            if found := _TURN_ID.fullmatch(record.id):
                said, self._latest = found[1], int(found[2])
            elif record.speaker in ("user", "assistant"):  # It was added or imported.
                said, self._latest = _hash(name, record.speaker, record.text), self._last + 1
            else:
                continue
            self._positions[said].append(self._latest)
            self._held[self._latest][said] = order
            self._last = max(self._last, self._latest)
        self.first = min([0, *self._held])

    def free_id(self, said: str, position: int) -> str:
        name = f"{said}-{position}"
        while name in self._ids:
            name += "+"
        return name

    def align(self, hashes: Sequence[str], telling: Sequence[bool]) -> tuple[int, list[int]]:
        """The offset of the transcript, and which of its turns are new."""
        overlaps = (self._overlap(offset, hashes, telling) for offset in self._offsets(hashes))
        appended = _Overlap(0, self._last + 1, list(range(len(hashes))))
        best = max(filter(None, overlaps), default=appended)
        return best.offset, best.new

    def _offsets(self, hashes: Sequence[str]) -> list[int]:
        """Those at which most turns match. Of equals, the latest come first."""
        lowest = min(self._held, default=0) - len(hashes)
        votes = np.zeros(self._last + 1 - lowest, np.int32)
        positions = {said: np.array(places) - lowest for said, places in self._positions.items()}
        for at, said in enumerate(hashes):
            if said in positions:
                votes[positions[said] - at] += 1
        voted = np.flatnonzero(votes)
        best = voted[np.lexsort((voted, votes[voted]))][::-1] + lowest
        offsets: list[int] = best[: _MOST_COMPARISONS // max(len(hashes), 1)].tolist()
        return offsets

    def _overlap(
        self, offset: int, hashes: Sequence[str], telling: Sequence[bool]
    ) -> _Overlap | None:
        """None if the turns that match at this offset may only have been said again."""
        matched = self._matches(offset, hashes, telling)
        end, conflicts, new, has_forked = matched[-1], 0, [], False
        is_at_end = offset + end in (self._latest, self._last)
        for at in sorted(set(range(len(hashes))).difference(matched)):
            position = offset + at
            if at < end and position < self.first and self._is_whole:
                # The transcript begins earlier than the first one that was observed.
                conflicts += len(matched) == 1
                new.append(at)
            elif at < end:
                # A summary, or an opening message that is always kept, may stand before a window.
                conflicts += position in self._held
                if position in self._held and hashes[at] not in self._positions:
                    new.append(at)
            elif is_at_end or has_forked or position in self._held or position > self._last:
                # Another turn in this position means that a message was edited or regenerated.
                has_forked |= position in self._held
                new.append(at)

        passed_over = len(hashes) - len(matched) - len(new)
        is_telling = any(telling[at] for at in matched)
        if len(matched) > 1:
            is_sure = is_at_end or is_telling or offset == 0 or len(matched) >= _SURE_MATCHES
        elif (is_at_end and not passed_over) or (offset == 0 and len(hashes) == 1):
            is_sure = True
        elif len(self._positions[hashes[end]]) > 1:
            is_sure = False  # It is a stock phrase of this conversation.
        elif passed_over:
            # A short reply that once followed a deleted question must not hide the next question.
            is_sure = (is_telling or bool(new)) if is_at_end else (is_telling and offset == 0 < end)
        else:
            # Only a regenerated first reply has no more than one turn before it.
            is_sure = (offset == 0 and self._last == 1) if has_forked else is_telling
        if not is_sure or len(matched) <= conflicts:
            return None
        # Most transcripts go on from the session's end. Any other reading has more to explain.
        doubts = conflicts if is_at_end else end + 1 - len(matched)
        return _Overlap(len(matched) - doubts, offset, new)

    def _matches(self, offset: int, hashes: Sequence[str], telling: Sequence[bool]) -> list[int]:
        orders = [self._held.get(offset + at, {}).get(said, -1) for at, said in enumerate(hashes)]
        matched = [at for at, order in enumerate(orders) if order >= 0]
        # After an edit, the abandoned turns stay in their positions. A "yes" may match by chance.
        end = matched[-1]
        is_abandoned = end > 0 and offset + end > 0 and orders[end] < orders[end - 1]
        return matched[:-1] if is_abandoned and not telling[end] else matched


def _hash(session: str, role: str, text: str) -> str:
    return xxh3_64_hexdigest(f"{session}\0{role}\0{text.strip()}".encode())[:10]


def _is_ours(record: Record) -> bool:
    return bool(_TURN_ID.fullmatch(record.id))


def _is_telling(text: str) -> bool:
    """Whether it is unlikely to be said twice, as "yes" and "go on" are."""
    return len(text) >= _TELLING_CHARACTERS and not is_small_talk(text)
