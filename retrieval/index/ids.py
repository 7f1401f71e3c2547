"""A scope's ids by row. A string for each would be slow to load, and take 60 bytes more."""

import numpy as np

from retrieval.arrays import Array, Table


class Ids:
    def __init__(self) -> None:
        self._text = bytearray(1)
        self._edges = Table(at=np.int64)
        """Where each NUL is in the text. There is one before and one after each id."""
        self._edges.append(1, {"at": 0})

    @property
    def nbytes(self) -> int:
        return len(self._text) + self._edges.nbytes

    def extend(self, ids: str) -> None:
        """`ids` are joined by NUL, which no id may hold."""
        added = f"{ids}\0".encode()
        edges = np.flatnonzero(np.frombuffer(added, np.uint8) == 0)
        edges += len(self._text)
        self._edges.append(len(edges), {"at": edges})
        self._text += added

    def of(self, rows: Array) -> list[str]:
        text, edges = self._text, self._edges["at"]
        spans = zip(edges.take(rows).tolist(), edges[1:].take(rows).tolist(), strict=True)
        return [text[start + 1 : end].decode() for start, end in spans]
