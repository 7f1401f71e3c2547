"""A scope's ids by row. A string for each would be slow to load, and take 60 bytes more."""

import numpy as np

from retrieval.arrays import Array, Table


class Ids:
    def __init__(self) -> None:
        self._text = bytearray()
        self._spans = Table(span=(np.int64, (2,)))

    @property
    def nbytes(self) -> int:
        return len(self._text) + self._spans.nbytes

    def extend(self, ids: str) -> None:
        """`ids` are joined by NUL, which no id may hold."""
        added, start = f"\0{ids}\0".encode(), len(self._text)
        edges = np.flatnonzero(np.frombuffer(added, np.uint8) == 0) + start
        self._spans.append(len(edges) - 1, {"span": np.stack([edges[:-1] + 1, edges[1:]], 1)})
        self._text += added

    def __getitem__(self, row: int) -> str:
        return self.of(np.array([row]))[0]

    def of(self, rows: Array) -> list[str]:
        text, spans = self._text, self._spans["span"].take(rows, axis=0).tolist()
        return [text[start:end].decode() for start, end in spans]
