"""The inverted index: for each term, the passages that have it and how often."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from retrieval.core.arrays import Array, ranges, run_starts

_MAX_FREQUENCY = np.iinfo(np.uint16).max
_SMALL_RUN = 30_000
_MOST_RUNS = 4
_SEARCHES_BEFORE_MERGING = 8
_NONE = np.empty(0, np.uint16)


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
        passages, frequencies = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint16)
        filled = offsets.copy()
        for run, own, first in zip(runs, slots, firsts, strict=True):
            sizes = np.diff(run.offsets)
            places = ranges(filled.take(own), sizes)
            passages[places], frequencies[places] = run.passages + first, run.frequencies
            filled[own] += sizes
        return Run(keys, offsets, passages, frequencies)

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


Placed = Sequence[tuple[int, Run]]
"""Runs, each with the number of its first passage."""


class Found(NamedTuple):
    """The postings of some terms, listed term by term."""

    terms: Array
    """The position of each posting's term among those that were looked up."""
    places: Array
    """Its passage, or its row."""
    frequencies: Array
    counts: list[int]
    """How many postings each term has."""


class Postings:
    """A few runs, so that neither an addition nor opening a scope has to rewrite the rest."""

    def __init__(self, runs: Placed = (), searches: int = 0) -> None:
        self._runs, self._searches = runs, searches

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for _, run in self._runs for array in run)

    def extended(self, run: Run, first_passage: int) -> "Postings":
        runs = [*self._runs, (first_passage, run)]
        while len(runs) > 1:
            older, newer = (len(one.passages) for _, one in runs[-2:])
            if older + newer > _SMALL_RUN or older > 4 * newer + 1000:
                break
            runs = _joined_from(runs, len(runs) - 2)
        return Postings(runs, self._searches % _SEARCHES_BEFORE_MERGING)

    def runs(self) -> Placed:
        """For one search. A process that asks only a few questions would not earn a merge back."""
        if len(self._runs) > _MOST_RUNS:
            self._searches += 1
            if self._searches == _SEARCHES_BEFORE_MERGING:
                self.merge()
        return self._runs

    def merge(self) -> None:
        """The same postings in fewer runs. A run that dwarfs the rest is left as it is."""
        if len(runs := self._runs) > _MOST_RUNS:
            first, *rest = (len(run.passages) for _, run in runs)
            self._runs = _joined_from(runs, int(first > 4 * sum(rest)))


def find(runs: Placed, terms: Sequence[str]) -> Found:
    # A key's postings end where those of the next larger key would begin.
    edges = np.array([key + step for key in map(term_key, terms) for step in (0, 1)], np.int64)
    bounds = [run.offsets[run.keys.searchsorted(edges)].tolist() for _, run in runs]
    counts, passages, frequencies = [0] * len(terms), [_NONE], [_NONE]
    for term in range(len(terms)):
        for (first, run), own in zip(runs, bounds, strict=True):
            if (end := own[2 * term + 1]) > (start := own[2 * term]):
                counts[term] += end - start
                numbers = run.passages[start:end]
                passages.append(numbers + first if first else numbers)
                frequencies.append(run.frequencies[start:end])
    return Found(
        np.arange(len(terms)).repeat(counts),
        np.concatenate(passages, dtype=np.intp),
        np.concatenate(frequencies, dtype=np.float32),
        counts,
    )


def _joined_from(placed: Placed, at: int) -> list[tuple[int, Run]]:
    firsts, runs = zip(*placed[at:], strict=True)
    return [*placed[:at], (firsts[0], Run.joined(runs, [first - firsts[0] for first in firsts]))]
