"""Everything that is derived from one scope's memories, and how it catches up with the store."""

import sys
from collections.abc import Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING

import numpy as np

from retrieval.errors import StoreError
from retrieval.index.analysis import ANALYSED_COLUMNS, column_values, local_day, passage_terms
from retrieval.index.arrays import Array, Table, ranges
from retrieval.index.coded import MISSING, CodedColumn
from retrieval.index.filters import Filters
from retrieval.index.postings import Postings
from retrieval.instants import NEVER
from retrieval.memory import Stored
from retrieval.store.reader import ScopeReader
from retrieval.text.speakers import Cast
from retrieval.where import Condition

if TYPE_CHECKING:
    from retrieval.index.dense import DenseIndex

NO_ROW = -1


class ScopeIndex:
    """Rows are only appended: a changed memory gets a new row, and its old one is marked dead.

    Nothing that ranks may depend on row numbers or on dead rows, so that an index with a long
    history gives the results of one built afresh.
    """

    def __init__(self, key: int, generation: int, zone: tzinfo) -> None:
        self.key = key
        self.generation = generation
        self.revision = 0
        self.rows = Table(
            **ANALYSED_COLUMNS,
            alive=bool,
            length=np.float32,
            first_passage=np.int32,
            passages=np.int32,
            previous=np.int32,
            next=np.int32,
        )
        self.passages = Table(row=np.int32, length=np.float32)
        self.ids: list[str] = []
        self.speaker = CodedColumn()
        self.session = CodedColumn()
        self.day = CodedColumn()
        self.filters = Filters(self.rows, {"speaker": self.speaker, "session": self.session})
        self.postings = Postings()
        self.dense: DenseIndex | None = None
        self.live = 0
        self.live_passages = 0
        self.live_length = 0
        self.cast = Cast({})
        self._zone = zone
        self._can_hide = False
        self._id_bytes = 0

    @property
    def nbytes(self) -> int:
        parts = (self.rows, self.passages, self.speaker, self.session, self.day, self.filters)
        return (
            sum(part.nbytes for part in (*parts, self.postings, self.dense) if part is not None)
            + self._id_bytes
        )

    def can_follow(self, scope: ScopeReader) -> bool:
        """Whether catching up is possible, and better than starting again."""
        same = (self.key, self.generation) == (scope.key, scope.generation)
        mostly_alive = len(self.rows) <= 64 + 1.5 * self.live
        return same and self.revision <= scope.revision and mostly_alive

    def catch_up(self, scope: ScopeReader) -> None:
        if self.revision == scope.revision:
            return
        known = len(self.rows)
        outdated = scope.deleted_since(self.revision) if known else []
        for page in scope.written_since(self.revision):
            self._append(page, scope)
            outdated += [stored.serial for stored in page] if known else []
        dead = self._mark_dead(outdated, known)
        self._link_sessions(np.concatenate([dead, np.arange(known, len(self.rows))]))
        self.postings.settle()
        codes = self.speaker.codes[self.rows["alive"]] if len(dead) else self.speaker.codes[known:]
        present = {self.speaker.values[code]: code for code in np.unique(codes).tolist() if code}
        speakers = present if len(dead) else self.cast.speakers | present
        if speakers != self.cast.speakers:
            self.cast = Cast(speakers)
        self.revision = scope.revision

    def visible(self, now: int, as_of: int | None) -> Array | None:
        """A mask of the rows that a search may see, or None if that is all of them."""
        rows = self.rows
        mask = rows["alive"] if self.live < len(rows) else None
        if as_of is not None:
            mask = rows["alive"] & (rows["timestamp"] <= as_of)
        if self._can_hide:
            current = rows["superseded_at"] > (NEVER - 1 if as_of is None else as_of)
            current &= rows["expires_at"] > now
            mask = current if mask is None else current & mask
        return mask

    def matching(self, condition: Condition, scope: ScopeReader) -> Array:
        """A mask of the live rows that pass a filter."""
        mask: Array = self.filters.matching(condition, scope) & self.rows["alive"]
        return mask

    def _append(self, page: Sequence[Stored], scope: ScopeReader) -> None:
        records = [stored.record for stored in page]
        analysed = [passage_terms(stored) for stored in page]
        flat = [terms for passages in analysed for terms in passages]
        counts = np.array([len(passages) for passages in analysed])
        lengths = np.array([len(terms) for terms in flat])
        starts = np.cumsum(counts) - counts
        self._add_vectors(scope, [stored.serial for stored in page], len(flat))
        self.postings.add(len(self.passages), flat)

        values = zip(*(column_values(stored, self._zone) for stored in page), strict=True)
        columns = dict(zip(ANALYSED_COLUMNS, values, strict=True))
        owners = np.repeat(np.arange(len(page)) + len(self.rows), counts)
        self.rows.append(
            len(page),
            {
                **columns,
                "alive": True,
                "length": np.add.reduceat(lengths, starts),
                "first_passage": starts + len(self.passages),
                "passages": counts,
                "previous": NO_ROW,
                "next": NO_ROW,
            },
        )
        self.passages.append(len(flat), {"row": owners, "length": lengths})
        self.ids += [record.id for record in records]
        self.speaker.append([record.speaker for record in records])
        self.session.append([record.session for record in records])
        self.day.append([local_day(record, self._zone) for record in records])
        self.filters.append(records)
        self.live += len(page)
        self.live_passages += len(flat)
        self.live_length += int(lengths.sum())
        self._can_hide |= min(columns["superseded_at"] + columns["expires_at"]) < NEVER
        self._id_bytes += sum(sys.getsizeof(record.id) + 8 for record in records)

    def _add_vectors(self, scope: ScopeReader, serials: list[int], passages: int) -> None:
        if not scope.dimensions:
            return
        if self.dense is None:
            from retrieval.index.dense import DenseIndex

            self.dense = DenseIndex(scope.dimensions)
        data = b"".join(scope.vectors(serials))
        if len(data) != 2 * passages * scope.dimensions:
            raise StoreError(
                f"The store is damaged: a vector of scope {scope.name!r} is cut short."
            )
        self.dense.add(np.frombuffer(data, "<f2").reshape(passages, -1))

    def _mark_dead(self, serials: list[int], among: int) -> Array:
        """Retire the rows with these serials, among the first `among`."""
        rows = self.rows
        dead: Array = np.flatnonzero(np.isin(rows["serial"][:among], serials))
        dead = dead[rows["alive"][dead]]
        rows["alive"][dead] = False
        self.live -= len(dead)
        self.live_passages -= int(rows["passages"][dead].sum())
        self.live_length -= int(rows["length"][dead].sum(dtype=np.int64))
        if self.dense and len(dead):
            self.dense.retire(ranges(rows["first_passage"][dead], rows["passages"][dead]))
        return dead

    def _link_sessions(self, changed: Array) -> None:
        """Point each turn of the changed rows' sessions at the turns before and after it."""
        rows, sessions = self.rows, self.session.codes
        touched = np.zeros(len(self.session.values), bool)
        touched[sessions[changed]] = True
        touched[MISSING] = False
        if not touched.any():
            return
        turns = np.flatnonzero(touched.take(sessions) & rows["alive"])
        turns = turns[
            np.lexsort((rows["serial"][turns], rows["timestamp"][turns], sessions[turns]))
        ]
        rows["previous"][turns] = rows["next"][turns] = NO_ROW
        together = sessions[turns[:-1]] == sessions[turns[1:]]
        earlier, later = turns[:-1][together], turns[1:][together]
        rows["next"][earlier], rows["previous"][later] = later, earlier
