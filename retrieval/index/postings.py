"""The inverted index: for each term, the passages that have it and how often."""

import threading
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from retrieval.arrays import Array, ranges, run_starts
from retrieval.kernel import compiled
from retrieval.rank.bm25 import Found

_MAX_FREQUENCY = np.iinfo(np.uint16).max
_SMALL_RUN = 30_000
_MOST_RUNS = 4
_SEARCHES_BEFORE_MERGING = 8


@lru_cache(maxsize=100_000)
def term_key(term: str) -> int:
    """Terms are known by a 63-bit hash, so that an index is arrays and no vocabulary."""
    return xxh3_64_intdigest(term.encode()) >> 1


class Run(NamedTuple):
    """The postings of consecutive passages, numbered from 0.

    Those of `keys[i]` lie from `offsets[i]` to `offsets[i + 1]`, in the order of their passages.
    """

    keys: Array
    offsets: Array
    passages: Array
    frequencies: Array

    @staticmethod
    def of(passages: Sequence[Sequence[str]]) -> "Run":
        counted = [Counter(terms) for terms in passages]
        keys = np.array([term_key(term) for counts in counted for term in counts], np.int64)
        frequencies = [count for counts in counted for count in counts.values()]
        numbers = np.arange(len(counted), dtype=np.int32).repeat([len(one) for one in counted])
        order = keys.argsort(kind="stable")
        starts = run_starts(keys.take(order))
        return Run(
            keys.take(order.take(starts)),
            np.append(starts, len(keys)),
            numbers.take(order),
            np.minimum(frequencies, _MAX_FREQUENCY).astype(np.uint16).take(order),
        )

    @staticmethod
    def joined(runs: Sequence["Run"], firsts: Sequence[int]) -> "Run":
        """`firsts` is the number that each run's first passage gets."""
        keys = np.sort(np.concatenate([run.keys for run in runs]))
        keys = keys.take(run_starts(keys))
        slots = [keys.searchsorted(run.keys) for run in runs]
        offsets = np.zeros(len(keys) + 1, np.int64)
        for run, own in zip(runs, slots, strict=True):
            offsets[own + 1] += np.diff(run.offsets)
        offsets = offsets.cumsum()
        whole = Run(
            keys, offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint16)
        )
        filled = offsets.copy()
        for run, own, first in zip(runs, slots, firsts, strict=True):
            sizes = np.diff(run.offsets)
            places = ranges(filled.take(own), sizes)
            whole.passages[places], whole.frequencies[places] = (
                run.passages + first,
                run.frequencies,
            )
            filled[own] += sizes
        return whole

    def select(self, kept: Array) -> "Run":
        """Only the passages in the mask `kept`, numbered again. No other term leaves a trace."""
        stays = kept.take(self.passages)
        offsets = np.append(0, stays.cumsum()).take(self.offsets)
        used = offsets[1:] > offsets[:-1]
        numbers = kept.cumsum(dtype=np.int32) - 1
        return Run(
            self.keys[used],
            np.append(0, offsets[1:][used]),
            numbers.take(self.passages[stays]),
            self.frequencies[stays],
        )


_Placed = list[tuple[int, Run]]
"""Runs, each with the number of its first passage in the scope."""


class Postings:
    """A few runs, so that neither an addition nor opening a scope has to rewrite the rest."""

    def __init__(self) -> None:
        # The list is replaced, never changed, because other searches may be reading it.
        self._runs: _Placed = []
        self._searches = 0
        self._merging = threading.Lock()

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for _, run in self._runs for array in run)

    def add(self, run: Run, first_passage: int) -> None:
        self._runs = [*self._runs, (first_passage, run)]
        while len(self._runs) > 1:
            older, newer = (len(one.passages) for _, one in self._runs[-2:])
            if older + newer > _SMALL_RUN or older > 4 * newer + 1000:
                break
            self._join_from(len(self._runs) - 2)

    def merge(self) -> None:
        """Make searches quick. A run that dwarfs the rest is left as it is."""
        self._searches = 0
        with self._merging:
            if len(self._runs) > _MOST_RUNS:
                first, *rest = (len(run.passages) for _, run in self._runs)
                self._join_from(int(first > 4 * sum(rest)))

    def find(
        self, terms: Sequence[str], owners: Array | None = None, alive: Array | None = None
    ) -> Found:
        """The passages that have each term.

        Given `owners`, which has each passage's row, it finds rows instead. Those that are not in
        the mask `alive` are left out.
        """
        # A process that asks one question would never earn a merge back.
        self._searches += len(self._runs) > _MOST_RUNS
        if self._searches > _SEARCHES_BEFORE_MERGING:
            self.merge()
        return Found(*find_postings(self._runs, list(map(term_key, terms)), owners, alive))

    def _join_from(self, at: int) -> None:
        firsts, runs = zip(*self._runs[at:], strict=True)
        joined = Run.joined(runs, [first - firsts[0] for first in firsts])
        self._runs = [*self._runs[:at], (firsts[0], joined)]


@compiled
def find_postings(
    runs: _Placed, keys: list[int], owners: Array | None, alive: Array | None, /
) -> tuple[list[int], Array, Array]:
    counts, rows, frequencies = _in_passages(runs, keys)
    if not len(rows) or (owners is None and alive is None):
        return counts, rows, frequencies
    edges = np.array(list(accumulate(counts, initial=0)))
    if owners is not None:
        rows = owners.take(rows).astype(np.intp)
        starts = run_starts(rows, also=edges[edges < len(rows)])
        if len(starts) < len(rows):
            rows, frequencies = rows.take(starts), np.add.reduceat(frequencies, starts)
            edges = starts.searchsorted(edges)
    if alive is not None:
        kept = np.flatnonzero(alive.take(rows))
        rows, frequencies, edges = rows.take(kept), frequencies.take(kept), kept.searchsorted(edges)
    return (edges[1:] - edges[:-1]).tolist(), rows, frequencies


def _in_passages(runs: _Placed, keys: list[int]) -> tuple[list[int], Array, Array]:
    # A key's postings end where those of the next larger key would begin.
    edges = np.array([key + step for key in keys for step in (0, 1)], np.int64)
    bounds = [run.offsets.take(run.keys.searchsorted(edges)).tolist() for _, run in runs]
    counts = [0] * len(keys)
    passages, frequencies = [np.empty(0, np.int32)], [np.empty(0, np.uint16)]
    for term in range(len(keys)):
        for (first, run), own in zip(runs, bounds, strict=True):
            start, end = own[2 * term], own[2 * term + 1]
            if end > start:
                counts[term] += end - start
                found = run.passages[start:end]
                passages.append(found + first if first else found)
                frequencies.append(run.frequencies[start:end])
    return (
        counts,
        np.concatenate(passages, dtype=np.intp),
        np.concatenate(frequencies, dtype=np.float32),
    )
