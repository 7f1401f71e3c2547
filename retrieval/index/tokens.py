"""A scope's token data, as far as it is kept in memory."""

import numpy as np

from retrieval.arrays import Array, Table, ranges
from retrieval.store.reader import ScopeReader

_BYTES_A_PASSAGE = 120


class TokenData:
    """A small scope keeps what it has read. A large one reads from the store on every search.

    A passage without token data is asked for again each time, because filling it in later does
    not change the scope's revision.
    """

    def __init__(self, rows: Table, *, keeps: bool) -> None:
        self._rows = rows
        self._keeps = keeps
        self._kept: dict[int, bytes] = {}
        self.nbytes = 0

    def read(self, scope: ScopeReader, rows: Array, numbers: Array) -> list[bytes | None]:
        """Of one passage of each row, or None where the store has none."""
        passages = (self._rows["first_passage"].take(rows) + numbers).tolist()
        found = list(map(self._kept.get, passages))
        if None in found:
            lacking = [at for at, data in enumerate(found) if data is None]
            serials = self._rows["serial"].take(rows.take(lacking)).tolist()
            wanted = list(zip(serials, numbers.take(lacking).tolist(), strict=True))
            for at, data in zip(lacking, scope.tokens(wanted), strict=True):
                found[at] = data
                # Another search may have kept it meanwhile.
                if data and self._keeps and self._kept.setdefault(passages[at], data) is data:
                    self.nbytes += len(data) + _BYTES_A_PASSAGE
        return found

    def read_all(self, scope: ScopeReader) -> None:
        if self._keeps:
            rows = np.flatnonzero(self._rows["alive"])
            counts = self._rows["passages"].take(rows)
            self.read(scope, rows.repeat(counts), ranges(np.zeros_like(counts), counts))
