"""Everything that is derived from one scope's memories, and how it catches up with the store."""

import threading
from collections.abc import Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING

import numpy as np

from retrieval.arrays import Array, Table, ranges
from retrieval.index.analysis import COLUMNS
from retrieval.index.coded import CodedColumn
from retrieval.index.filters import Filters
from retrieval.index.ids import Ids
from retrieval.index.postings import Postings
from retrieval.index.segment import Segment
from retrieval.index.sessions import Sessions
from retrieval.index.snapshots import load_segments
from retrieval.index.tokens import TokenData
from retrieval.index.vocabulary import Vocabulary
from retrieval.instants import BEGINNING, NEVER
from retrieval.rank.bm25 import Found
from retrieval.store.reader import ScopeReader
from retrieval.text.speakers import Cast
from retrieval.where import Condition

if TYPE_CHECKING:
    from retrieval.index.dense import FlatIndex
    from retrieval.index.vectors import LargeVectors

LARGE = 20_000
"""A scope with more passages is not scanned exactly."""

_WORTH_RELOADING = 1000
_MOST_RESERVED = 1 << 22


class ScopeIndex:
    """Rows are only appended: a changed memory gets a new row, and its old one is marked dead.

    Nothing that ranks may depend on row numbers or on dead rows, so that an index with a long
    history gives the results of one built afresh.

    Only `catch_up` needs the index to itself. The parts that fill in as they are read, such as
    filters and vectors, are safe in threads.
    """

    def __init__(self, scope: ScopeReader, zone: tzinfo, room: int) -> None:
        """`room` is how many bytes its filters may take, and its token data likewise."""
        self.lineage, self.revision = scope.lineage, scope.revision
        self.rows = Table(
            **COLUMNS, alive=bool, first_passage=np.int32, previous=np.intp, next=np.intp
        )
        self.passages = Table(row=np.int32)
        self.ids = Ids()
        self.speaker = CodedColumn()
        self._sessions = Sessions(self.rows)
        self.filters = Filters(
            self.rows, {"speaker": self.speaker, "session": self._sessions.column}, room
        )
        self._filtering = threading.Lock()
        self.postings = Postings()
        self.vocabulary = Vocabulary()
        self.tokens = TokenData(self.rows, self.passages, room)
        self.live = self.live_passages = self.live_length = 0
        self.cast = Cast()
        self.span = (NEVER, BEGINNING)
        """No memory's timestamp is earlier than the first of these, or later than the second."""
        self.flat: FlatIndex | None = None
        self.large: LargeVectors | None = None
        self._zone = zone
        self._next_serial = scope.next_serial
        self._first_expiry = self._first_supersession = NEVER
        self._load(scope)

    @property
    def nbytes(self) -> int:
        parts = (
            self.ids,
            self.rows,
            self.passages,
            self.speaker,
            self._sessions.column,
            self.filters,
        )
        indexes = (self.postings, self.vocabulary, self.cast, self.flat, self.large, self.tokens)
        sizes = (part.nbytes for part in (*parts, *indexes) if part is not None)
        return sum(sizes)

    @property
    def is_split(self) -> bool:
        """Whether any memory has several passages. If none has, passages are numbered as rows."""
        return len(self.passages) > len(self.rows)

    def catch_up(self, scope: ScopeReader) -> bool:
        """Apply the changes made since this index's revision.

        Returns False if the index must be built afresh instead, or if that would be quicker.
        """
        added = scope.next_serial - self._next_serial
        if (
            self.lineage != scope.lineage
            or self.revision > scope.revision
            or not self.live
            or added > _WORTH_RELOADING + self.live // 50
        ):
            return False
        known, outdated = len(self.rows), scope.deleted_since(self.revision)
        for page in scope.written_since(self.revision):
            segment = Segment.of(page, self._zone)
            if self.large and not self.large.has_room(segment.passage_count):
                return False
            self._append([segment])
            self._add_vectors(scope, segment.rows)
            self.filters.append([stored.record for stored in page])
            outdated += [stored.serial for stored in page if stored.serial < self._next_serial]
        self._settle(known, self._mark_dead(outdated, known))
        self.revision, self._next_serial = scope.revision, scope.next_serial
        resized = bool(scope.dimensions) and (self.live_passages > LARGE) != (
            self.large is not None
        )
        return not resized and len(self.rows) <= 64 + 1.5 * self.live

    def visible(self, now: int, as_of: int | None) -> Array | None:
        """A mask of the rows that a search may see, or None if that is all of them."""
        rows, until = self.rows, NEVER - 1 if as_of is None else as_of
        masks = [rows["alive"]] if self.live < len(rows) else []
        if as_of is not None:
            masks.append(rows["timestamp"] <= as_of)
        if self._first_supersession <= until:
            masks.append(rows["superseded_at"] > until)
        if self._first_expiry <= now:
            masks.append(rows["expires_at"] > now)
        mask = masks.pop() if masks else None
        for other in masks:
            mask = other & mask
        return mask

    def matching(self, condition: Condition, scope: ScopeReader) -> Array:
        """A mask of the live rows that pass a filter."""
        with self._filtering:
            mask = self.filters.matching(condition, scope)
        return mask if self.live == len(self.rows) else mask & self.rows["alive"]

    def having(self, terms: Sequence[str]) -> Found:
        """The live rows that have each term."""
        owners = self.passages["row"] if self.is_split else None
        alive = self.rows["alive"] if self.live < len(self.rows) else None
        return self.postings.find(terms, owners, alive)

    def passages_of(self, rows: Array) -> Array:
        if not self.is_split:
            return rows
        return ranges(self.rows["first_passage"].take(rows), self.rows["passages"].take(rows))

    def warm_up(self, scope: ScopeReader) -> None:
        """Do now what the first searches would do bit by bit."""
        self.postings.merge()
        if scope.dimensions:
            self.tokens.read_all(scope)
        if self.large:
            self.large.read_all(scope)

    def _load(self, scope: ScopeReader) -> None:
        self.rows.reserve(min(scope.next_serial, _MOST_RESERVED))
        signs: list[Array | Segment] = []
        for segments in load_segments(scope, self._zone):
            self._append(segments)
            signs += [one if one.signs is None else one.signs for one in segments]
        if self.live:
            self._settle(0, np.empty(0, np.intp))
            if scope.dimensions:
                self._open_vectors(scope, signs)

    def _append(self, segments: Sequence[Segment]) -> None:
        first_row, first_passage = len(self.rows), len(self.passages)
        self.rows.extend(sum(len(one.rows) for one in segments))
        new, start = {name: column[first_row:] for name, column in self.rows.items()}, 0
        # A segment's rows fit in the processor's cache, so each is copied whole in turn.
        for one in segments:
            for name in COLUMNS:
                new[name][start : start + len(one.rows)] = one.rows[name]
            start += len(one.rows)
        counts, dated = new["passages"], new["timestamp"][new["timestamp"] != BEGINNING]
        numbers = np.arange(first_row, len(self.rows), dtype=np.int32)
        new["alive"][:], new["previous"][:], new["next"][:] = True, numbers, numbers
        new["first_passage"][:] = counts.cumsum() - counts + first_passage
        owners = numbers.repeat(counts)
        self.passages.append(len(owners), {"row": owners})
        self.ids.extend("\0".join(one.ids for one in segments))
        self.speaker.extend([(one.speakers, one.rows["speaker"]) for one in segments])
        self._sessions.column.extend([(one.sessions, one.rows["session"]) for one in segments])
        for segment in segments:
            self.postings.add(segment.run, first_passage)
            first_passage += segment.passage_count
            self.vocabulary.add(segment.words)
        self.live += len(counts)
        self.live_passages += len(owners)
        self.live_length += int(new["length"].sum(dtype=np.int64))
        self.span = int(dated.min(initial=self.span[0])), int(dated.max(initial=self.span[1]))
        self._first_expiry = int(new["expires_at"].min(initial=self._first_expiry))
        self._first_supersession = int(new["superseded_at"].min(initial=self._first_supersession))

    def _settle(self, known: int, dead: Array) -> None:
        """Update the order of turns and the list of speakers after a change.

        The rows from `known` on are new, and the rows in `dead` were just retired.
        """
        self._sessions.link(np.arange(known, len(self.rows)), dead)
        for rows, sign in ((slice(known, None), 1), (dead, -1)):
            counts = np.bincount(self.speaker.codes[rows])
            codes = counts.nonzero()[0]
            changes = zip(codes.tolist(), (sign * counts.take(codes)).tolist(), strict=True)
            self.cast.count((self.speaker.values[code], count) for code, count in changes if code)

    def _open_vectors(self, scope: ScopeReader, signs: Sequence[Array | Segment]) -> None:
        """`signs` has each segment's sign bits, or the segment itself if it has none yet."""
        from retrieval.index.dense import FlatIndex
        from retrieval.index.vectors import LargeVectors, read_signs

        if self.live_passages > LARGE:
            parts = [
                read_signs(scope, one.rows) if isinstance(one, Segment) else one for one in signs
            ]
            self.large = LargeVectors(self.rows, scope, np.concatenate(parts))
        else:
            self.flat = FlatIndex(scope.dimensions or 0)
            self._add_vectors(scope, self.rows)

    def _add_vectors(self, scope: ScopeReader, rows: Table | Array) -> None:
        if dense := self.flat or self.large:
            from retrieval.index.dense import widen

            dense.add(widen(scope.vectors(rows["serial"].tolist(), int(rows["passages"].sum()))))

        if self.flat:
            # The scope's average counts only each memory's first passage. Otherwise one long
            # memory would decide it.
            self.flat.tally(self.rows["first_passage"][-len(rows) :], 1)

    def _mark_dead(self, serials: list[int], among: int) -> Array:
        """Retire the rows with these serials, among the first `among`."""
        if not serials:
            return np.empty(0, np.intp)
        rows = self.rows
        dead = np.flatnonzero(np.isin(rows["serial"][:among], serials) & rows["alive"][:among])
        rows["alive"][dead] = False
        self.live -= len(dead)
        self.live_passages -= int(rows["passages"][dead].sum())
        self.live_length -= int(rows["length"][dead].sum(dtype=np.int64))
        if self.flat:
            self.flat.tally(rows["first_passage"][dead], -1)
        return dead
