"""The inverted index: for each term, the passages that have it and how often."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from retrieval.index.arrays import Array, Table, run_starts

_MAX_TAIL = 16_384
_MAX_FREQUENCY = np.iinfo(np.uint16).max


@lru_cache(maxsize=100_000)
def term_key(term: str) -> int:
    """Terms are known by a 64-bit hash, so that an index is arrays and no vocabulary."""
    return int.from_bytes(blake2b(term.encode(), digest_size=8).digest(), signed=True)


class Postings:
    """Sorted arrays, and a short unsorted tail that makes an addition cost only its own size."""

    def __init__(self) -> None:
        self.keys: Array = np.empty(0, np.int64)
        self.offsets: Array = np.zeros(1, np.int64)
        self.passages: Array = np.empty(0, np.int32)
        self.frequencies: Array = np.empty(0, np.uint16)
        self._tail = _empty_tail()

    @property
    def nbytes(self) -> int:
        arrays = (self.keys, self.offsets, self.passages, self.frequencies)
        return sum(array.nbytes for array in arrays) + self._tail.nbytes

    def add(self, first_passage: int, passages: Sequence[Sequence[str]]) -> None:
        """Index the terms of consecutive passages, numbered after all earlier ones."""
        counted = [Counter(terms) for terms in passages]
        keys = [term_key(term) for counts in counted for term in counts]
        frequencies = [count for counts in counted for count in counts.values()]
        numbers = np.arange(first_passage, first_passage + len(counted))
        values = {
            "key": np.array(keys, np.int64),
            "passage": np.repeat(numbers, [len(counts) for counts in counted]),
            "frequency": np.minimum(frequencies, _MAX_FREQUENCY),
        }
        self._tail.append(len(keys), values)
        # Merging in doubling steps keeps a bulk load linear, and its tail within bounds.
        if len(self._tail) > max(len(self.passages) // 4, 64 * _MAX_TAIL):
            self.merge()

    def settle(self) -> None:
        """Make the index quick to search, after a round of additions."""
        if len(self._tail) > min(_MAX_TAIL, len(self.passages) // 8):
            self.merge()

    def merge(self) -> None:
        order = np.argsort(self._tail["key"], kind="stable")
        keys = self._tail["key"][order]
        places = self.offsets[np.searchsorted(self.keys, keys, side="right")]
        self.passages = np.insert(self.passages, places, self._tail["passage"][order])
        self.frequencies = np.insert(self.frequencies, places, self._tail["frequency"][order])
        starts = run_starts(keys)
        merged = np.union1d(self.keys, keys[starts])
        sizes = np.zeros(len(merged) + 1, np.int64)
        sizes[1 + np.searchsorted(merged, self.keys)] = np.diff(self.offsets)
        sizes[1 + np.searchsorted(merged, keys[starts])] += np.diff(starts, append=len(keys))
        self.keys, self.offsets, self._tail = merged, np.cumsum(sizes), _empty_tail()

    def find(self, terms: Sequence[str]) -> tuple[Array, Array, Array]:
        """Parallel arrays of term number, passage and frequency, sorted by the first two."""
        keys = np.array([term_key(term) for term in terms], np.int64)
        starts = self.offsets[self.keys.searchsorted(keys)].tolist()
        ends = self.offsets[self.keys.searchsorted(keys, side="right")].tolist()
        passages, frequencies, sizes = [self.passages[:0]], [self.frequencies[:0]], []
        for key, start, end in zip(keys, starts, ends, strict=True):
            passages.append(self.passages[start:end])
            frequencies.append(self.frequencies[start:end])
            sizes.append(end - start)
            if len(self._tail) and len(recent := np.flatnonzero(self._tail["key"] == key)):
                passages.append(self._tail["passage"][recent])
                frequencies.append(self._tail["frequency"][recent])
                sizes[-1] += len(recent)
        return (
            np.arange(len(sizes)).repeat(sizes),
            np.concatenate(passages, dtype=np.intp),
            np.concatenate(frequencies, dtype=np.float32),
        )


def _empty_tail() -> Table:
    return Table(key=np.int64, passage=np.int32, frequency=np.uint16)
