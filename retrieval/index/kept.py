"""What searches have read from the store, kept so that later ones need not read it again.

A row's content never changes, so all the snapshots of a scope share these.
"""

import sys

from retrieval.core.arrays import Array, Columns
from retrieval.core.memory import Stored
from retrieval.store.reader import ScopeReader

_USUAL_TOKEN_BYTES = 1500
"""What one passage's token data takes with the default embedder, on the high side."""
_BYTES_A_PASSAGE, _BYTES_A_MEMORY = 120, 700
_MOST_MEMORY_BYTES = 32 << 20


class KeptTokens:
    """Token data is kept if the whole scope's is likely to fit in `room` bytes.

    A passage without any is asked for again each time, because filling it in later does not
    change the scope's revision.
    """

    def __init__(self, room: int) -> None:
        self._room, self.nbytes = room, 0
        self._kept: dict[int, bytes] = {}

    def fits(self, columns: Columns) -> bool:
        return max(_USUAL_TOKEN_BYTES * len(columns["owner"]), self.nbytes) < self._room

    def of(self, scope: ScopeReader, columns: Columns, passages: Array) -> list[bytes | None]:
        """None where the store has none."""
        found = list(map(self._kept.get, passages.tolist()))
        if None not in found:
            return found
        lacking, keeps = [at for at, data in enumerate(found) if data is None], self.fits(columns)
        wanted = passages[lacking]
        rows = columns["owner"][wanted]
        serials, numbers = columns["serial"][rows], wanted - columns["first_passage"][rows]
        read = scope.tokens(list(zip(serials.tolist(), numbers.tolist(), strict=True)))
        for at, passage, data in zip(lacking, wanted.tolist(), read, strict=True):
            found[at] = data
            # Another search may have kept it meanwhile.
            if data and keeps and self._kept.setdefault(passage, data) is data:
                self.nbytes += len(data) + _BYTES_A_PASSAGE
        return found


class KeptMemories:
    """The memories that were read lately. There is room for all those of a small scope."""

    def __init__(self, room: int) -> None:
        self._room, self.nbytes = min(room, _MOST_MEMORY_BYTES), 0
        self._kept: tuple[int | None, dict[int, Stored]] = None, {}
        """The scope's count of accesses when they were read, and the memories by row."""

    def of(self, scope: ScopeReader, columns: Columns, rows: Array) -> list[Stored | None]:
        """None stands for a memory that is too damaged to read."""
        accesses, kept = self._kept
        # An access is counted without a new revision, so the scope has a counter of those too.
        if accesses is None or accesses != scope.accesses or self.nbytes > self._room:
            kept, self.nbytes = {}, 0
            self._kept = scope.accesses, kept
        found = list(map(kept.get, numbers := rows.tolist()))
        if all(found):
            return found
        lacking = [row for row, one in zip(numbers, found, strict=True) if not one]
        row_of = dict(zip(columns["serial"][lacking].tolist(), lacking, strict=True))
        for stored in scope.by_serial(list(row_of)):
            kept[row_of[stored.serial]] = stored
            texts = stored.record.text, stored.record.metadata
            self.nbytes += _BYTES_A_MEMORY + sum(map(sys.getsizeof, texts))
        return list(map(kept.get, numbers))

    def drop(self) -> None:
        self._kept, self.nbytes = (None, {}), 0
