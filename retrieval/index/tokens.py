"""A scope's token data, as far as it is kept in memory."""

import numpy as np

from retrieval.arrays import Array, Table
from retrieval.store.reader import ScopeReader

_USUAL_BYTES = 1500
"""What one passage's token data takes with the default embedder, on the high side."""
_OVERHEAD_BYTES = 120
_BULK = 4096


class TokenData:
    """It keeps what it reads, if the whole scope's is likely to fit in `room` bytes.

    A passage without token data is asked for again each time, because filling it in later does
    not change the scope's revision.
    """

    def __init__(self, rows: Table, passages: Table, room: int) -> None:
        self._rows = rows
        self._passages = passages
        self._room = room
        self._kept: dict[int, bytes] = {}
        self.nbytes = 0

    @property
    def _keeps(self) -> bool:
        return max(_USUAL_BYTES * len(self._passages), self.nbytes) < self._room

    def read(self, scope: ScopeReader, rows: Array, numbers: Array) -> list[bytes | None]:
        """Of one passage of each row, or None where the store has none."""
        passages = (self._rows["first_passage"].take(rows) + numbers).tolist()
        found = list(map(self._kept.get, passages))
        if None in found:
            keeps = self._keeps
            lacking = [at for at, data in enumerate(found) if data is None]
            serials = self._rows["serial"].take(rows.take(lacking)).tolist()
            wanted = list(zip(serials, numbers.take(lacking).tolist(), strict=True))
            for at, data in zip(lacking, scope.tokens(wanted), strict=True):
                found[at] = data
                # Another search may have kept it meanwhile.
                if data and keeps and self._kept.setdefault(passages[at], data) is data:
                    self.nbytes += len(data) + _OVERHEAD_BYTES
        return found

    def read_all(self, scope: ScopeReader) -> None:
        owners = self._passages["row"]
        for start in range(0, len(owners), _BULK):
            if not self._keeps:
                return
            passages = start + np.flatnonzero(self._rows["alive"].take(owners[start:][:_BULK]))
            rows = owners.take(passages)
            self.read(scope, rows, passages - self._rows["first_passage"].take(rows))
