"""All that is derived from one scope's memories at one revision."""

from collections.abc import Sequence
from copy import copy
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

import numpy as np

from retrieval.core.arrays import Array, appended, both, copied, distinct
from retrieval.core.instants import BEGINNING, NEVER
from retrieval.core.memory import Record
from retrieval.embed.base import DEFAULT_DIMENSIONS, DEFAULT_MODEL, unrelated_cosine
from retrieval.index.analysis import COLUMNS
from retrieval.index.coded import MISSING, CodedColumn
from retrieval.index.filters import Filters
from retrieval.index.kept import KeptMemories, KeptTokens
from retrieval.index.postings import Postings
from retrieval.index.saved import load_segments
from retrieval.index.segment import Segment
from retrieval.index.vocabulary import Vocabulary
from retrieval.store.reader import ScopeReader
from retrieval.text.speakers import Speakers

if TYPE_CHECKING:
    from retrieval.index.vectors import LargeVectors, SmallVectors

LARGE = 20_000
"""A scope with more passages is not scanned exactly."""

_WORTH_RELOADING = 1000
_MOST_RESERVED = 1 << 22
_PLACES: dict[str, Any] = {
    "alive": bool,
    "first_passage": np.int32,
    # The turns around it in its session. Where there is none, the row itself.
    "previous": np.intp,
    "next": np.intp,
    # Where its id starts in the text of all ids. A string for each would take 60 bytes more.
    "id_start": np.int64,
    # This one has a value for each passage: its row.
    "owner": np.int32,
}


class Snapshot:
    """Once it is built, nothing that a search reads in it changes.

    Rows are only appended: a changed memory gets a new row, and its old one is marked dead. So a
    snapshot shares its arrays with its successors, which fill them further. Nothing that ranks
    may depend on row numbers or on dead rows, so that a long history changes no result.
    """

    def __init__(self, scope: ScopeReader, zone: tzinfo, room: int) -> None:
        """`room` is how many bytes it may spend on each of filters, token data and memories."""
        self.lineage, self.revision = scope.lineage, scope.revision
        self.columns = {name: np.empty(0, kind) for name, kind in (COLUMNS | _PLACES).items()}
        self.size = self.live = self.live_passages = self.live_length = 0
        self.span = (NEVER, BEGINNING)
        """No memory's timestamp is earlier than the first of these, or later than the second."""
        self.speaker, self._session = CodedColumn(), CodedColumn()
        self.speakers, self._spoken = Speakers(), np.zeros(0)
        self.postings, self.vocabulary = Postings(), Vocabulary()
        self.tokens, self.memories = KeptTokens(room), KeptMemories(room)
        self.vectors: SmallVectors | LargeVectors | None = None
        self.unrelated = 0.0
        """The cosine that the embedder gives texts with nothing in common."""
        self.has_default_model = False
        """Its vectors are those of the shipped embedder, uncut."""
        self._ids, self._zone, self._next_serial = bytearray(), zone, scope.next_serial
        self._first_expiry = self._first_supersession = NEVER

        signs: list[Array] = []
        for segment in load_segments(scope, zone):
            self._append(segment, min(scope.next_serial + 1024, _MOST_RESERVED))
            signs.append(segment.rows if segment.signs is None else segment.signs)
        self._settle(np.arange(self.size), np.arange(0))
        self.filters = Filters(self.columns, self._resident(), room)
        if self.live and scope.dimensions:
            # A store of keywords alone never needs FAISS.
            from retrieval.index.vectors import embedder_of, open_vectors

            model = embedder_of(scope)
            self.unrelated = unrelated_cosine(model.probe_vectors)
            self.has_default_model = model[1:3] == (DEFAULT_MODEL, DEFAULT_DIMENSIONS)
            self.vectors = open_vectors(scope, self.columns, signs if self.is_large else None)

    @property
    def is_large(self) -> bool:
        return self.live_passages > LARGE

    @property
    def nbytes(self) -> int:
        """Without what searches add, which is `kept_bytes`."""
        parts = (self.speaker, self._session, self.speakers, self.postings, self.vectors)
        sizes = (part.nbytes for part in (*parts, *self.columns.values()) if part is not None)
        return len(self._ids) + sum(sizes)

    @property
    def kept_bytes(self) -> int:
        kept = self.tokens.nbytes + self.memories.nbytes
        return kept + self.filters.nbytes + self.vocabulary.nbytes

    def successor(self, scope: ScopeReader) -> "Snapshot | None":
        """The snapshot at the reader's revision. A snapshot can have only one successor.

        None if that must be built afresh instead, or if that would be quicker.
        """
        if (
            self.lineage != scope.lineage
            or self.revision > scope.revision
            or not self.live
            or scope.next_serial - self._next_serial > _WORTH_RELOADING + self.live // 50
        ):
            return None
        new, outdated = copy(self), scope.deleted_since(self.revision)
        new.revision, new._next_serial = scope.revision, scope.next_serial
        records: list[Record] = []
        for page in scope.written_since(self.revision):
            new._append(Segment.of(page, self._zone))
            records += [stored.record for stored in page]
            outdated += [stored.serial for stored in page if stored.serial < self._next_serial]
        added, dead = np.arange(self.size, new.size), self.rows_of(outdated)
        new._settle(added, dead)
        if new.is_large != self.is_large or new.size > 64 + 1.5 * new.live:
            return None
        new.filters = self.filters.extended(new.columns, new._resident(), records)
        new.vectors = self.vectors and self.vectors.changed(scope, new.columns, added, dead)
        return None if self.vectors and not new.vectors else new

    def visible(self, now: int, as_of: int | None) -> Array | None:
        """A mask of the rows that a search may see, or None if that is all of them."""
        columns, until = self.columns, NEVER - 1 if as_of is None else as_of
        mask = columns["alive"] if self.live < self.size else None
        if as_of is not None:
            mask = both(mask, columns["timestamp"] <= as_of)
        if self._first_supersession <= until:
            mask = both(mask, columns["superseded_at"] > until)
        if self._first_expiry <= now:
            mask = both(mask, columns["expires_at"] > now)
        return mask

    def ids(self, rows: Array) -> list[str]:
        text, starts = self._ids, self.columns["id_start"][rows].tolist()
        return [text[start : text.index(0, start)].decode() for start in starts]

    def rows_of(self, serials: Sequence[int]) -> Array:
        """The live rows that have one of these serials, in the order of the serials' values."""
        if not serials:
            return np.empty(0, np.intp)
        # For a few, "sort" compares the column with each, which is quicker than making a table.
        is_one = np.isin(self.columns["serial"], serials, kind="sort" if len(serials) < 8 else None)
        rows: Array = (is_one & self.columns["alive"]).nonzero()[0]
        return rows.take(self.columns["serial"][rows].argsort())

    def _resident(self) -> dict[str, CodedColumn]:
        return {"speaker": self.speaker, "session": self._session}

    def _append(self, segment: Segment, room: int = 0) -> None:
        rows, ids = segment.rows, f"{segment.ids}\0".encode()
        counts, first_passage = rows["passages"], len(self.columns["owner"])
        numbers = np.arange(self.size, self.size + len(rows))
        id_ends = (np.frombuffer(ids, np.uint8) == 0).nonzero()[0]
        values = {name: rows[name] for name in COLUMNS} | {
            "alive": np.ones(len(rows), bool),
            "first_passage": counts.cumsum() - counts + first_passage,
            "previous": numbers,
            "next": numbers,
            "id_start": np.append(0, id_ends[:-1] + 1) + len(self._ids),
            "owner": numbers.repeat(counts),
        }
        self.columns = {
            name: appended(self.columns[name], own, len(own), room) for name, own in values.items()
        }
        self.size += len(rows)
        self._ids += ids
        self.speaker = self.speaker.extended(segment.speakers, rows["speaker"])
        self._session = self._session.extended(segment.sessions, rows["session"])
        self.postings = self.postings.extended(segment.run, first_passage)
        self.vocabulary.add(segment.words)
        dated = rows["timestamp"][rows["timestamp"] != BEGINNING]
        self.span = int(dated.min(initial=self.span[0])), int(dated.max(initial=self.span[1]))
        self._first_expiry = int(rows["expires_at"].min(initial=self._first_expiry))
        self._first_supersession = int(rows["superseded_at"].min(initial=self._first_supersession))

    def _settle(self, added: Array, dead: Array) -> None:
        """Count in the rows that were appended, and count out those that are now outdated."""
        columns = self.columns = dict(self.columns)
        if len(dead):
            columns["alive"] = copied(columns["alive"])
            columns["alive"][dead] = False
            self.memories.drop()
        rows, signs = np.concatenate([added, dead]), np.repeat([1, -1], [len(added), len(dead)])
        self.live += len(added) - len(dead)
        self.live_passages += int(signs @ columns["passages"][rows])
        self.live_length += int(signs @ columns["length"][rows])
        spoken = np.bincount(self.speaker.codes[rows], signs, len(self.speaker.values))
        before = np.append(self._spoken, np.zeros(len(spoken) - len(self._spoken)))
        self._spoken = before + spoken
        changed = ((before > 0) != (self._spoken > 0)).nonzero()[0].tolist()
        if names := [self.speaker.values[code] for code in changed if code != MISSING]:
            self.speakers = self.speakers.toggling(names)
        sessions = distinct(self._session.codes[rows])
        if len(sessions := sessions[sessions != MISSING]):
            self._link(self._session.having(sessions), self.size - len(added))

    def _link(self, changed: Array, shared: int) -> None:
        """Put the turns in a mask in their sessions' order: by timestamp, and then as added.

        An earlier snapshot reads the first `shared` rows, so a change there is made in a copy.
        """
        columns, codes = self.columns, self._session.codes
        turns = (changed & columns["alive"]).nonzero()[0]
        keys = columns["serial"][turns], columns["timestamp"][turns], codes[turns]
        turns = turns[np.lexsort(keys)]
        for name, step in (("previous", -1), ("next", 1)):
            beside = turns.take(np.arange(len(turns)) + step, mode="clip")
            beside = np.where(codes[beside] == codes[turns], beside, turns)
            differs = columns[name][turns] != beside
            if (turns[differs] < shared).any():
                columns[name] = copied(columns[name])
            columns[name][turns[differs]] = beside[differs]
