"""The inverted index: for each term, the passages that have it and how often."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from retrieval.arrays import Array, ranges, run_starts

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


class Postings:
    """A few runs, so that neither an addition nor opening a scope has to rewrite the rest."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._firsts: list[int] = []
        self._searches = 0

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for run in self._runs for array in run)

    def add(self, run: Run, first_passage: int) -> None:
        self._runs.append(run)
        self._firsts.append(first_passage)
        while len(self._runs) > 1:
            older, newer = (len(one.passages) for one in self._runs[-2:])
            if older + newer > _SMALL_RUN or older > 4 * newer + 1000:
                break
            self._join_from(len(self._runs) - 2)

    def merge(self) -> None:
        """Make searches quick. A run that dwarfs the rest is left as it is."""
        self._searches = 0
        if len(self._runs) > _MOST_RUNS:
            first, *rest = (len(run.passages) for run in self._runs)
            self._join_from(int(first > 4 * sum(rest)))

    def find(self, terms: Sequence[str]) -> tuple[list[int], Array, Array]:
        """How many passages have each term; then those passages and frequencies, term by term."""
        # A process that asks one question would never earn a merge back.
        self._searches += len(self._runs) > _MOST_RUNS
        if self._searches > _SEARCHES_BEFORE_MERGING:
            self.merge()
        # A key's postings end where those of the next larger key would begin.
        edges = np.array([term_key(term) + step for term in terms for step in (0, 1)], np.int64)
        bounds = [run.offsets.take(run.keys.searchsorted(edges)).tolist() for run in self._runs]
        counts, passages, frequencies = [0] * len(terms), [_NO_PASSAGES], [_NO_FREQUENCIES]
        for term in range(len(terms)):
            for run, first, own in zip(self._runs, self._firsts, bounds, strict=True):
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

    def _join_from(self, at: int) -> None:
        firsts = [first - self._firsts[at] for first in self._firsts[at:]]
        self._runs[at:] = [Run.joined(self._runs[at:], firsts)]
        del self._firsts[at + 1 :]


_NO_PASSAGES = np.empty(0, np.int32)
_NO_FREQUENCIES = np.empty(0, np.uint16)
