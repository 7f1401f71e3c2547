"""How well the memories of a view match a query's terms."""

import math
from collections.abc import Sequence

import numpy as np

from retrieval.core.arrays import Array, best_first, distinct, run_starts
from retrieval.index.postings import Found, find
from retrieval.index.view import View
from retrieval.index.vocabulary import can_be_misspelt
from retrieval.rank.bm25 import idf, saturated

# A set of the query's terms is an integer, with one bit for each of its ten rarest terms.
_TERM_BITS = 10
_MEMBERS = (np.arange(1 << _TERM_BITS)[:, None] >> np.arange(_TERM_BITS) & 1).astype(np.float32)
# A word that only resembles one of the query's counts for this share of it.
_RESEMBLING = 0.5
_MOST_CORRECTED = 12
# A long word that only a memory or two have may be a slip that they share with the query.
_RARE, _LONG_WORD = 2, 8
_NOTHING = find([], [])


class Keywords:
    """IDF and the average length are those of all the scopes together, so scores compare."""

    def __init__(self, view: View, terms: Sequence[str], *, corrects: bool = True) -> None:
        self._view = view
        self.scores = np.zeros(view.size, np.float32)
        """BM25 of every row, on a scale that holds for any query and any size of scope."""
        self.term_sets = np.zeros(view.size, np.uint16)
        """Which terms every row has. Sets combine with `|`."""
        self.coverage: Array = np.zeros(1, np.float32)
        """For each possible set of terms, its share of the query's IDF."""
        self.idf: dict[str, float] = {}
        self.norm = 1.0
        """What plain BM25 was divided by."""
        self._rows, self._weights, self._in_passages = _NOTHING.places, self.coverage, _NOTHING
        if terms:
            self._score(terms, corrects)

    def best(self, among: Array | None, count: int) -> Array:
        """The best rows in the mask `among` that have a term of the query, best first."""
        rows = self._rows if among is None else self._rows[among[self._rows]]
        return best_first(self.scores, self._view.columns["serial"], count, rows)

    def in_passages(self, passages: Array) -> Array:
        """The IDF of the terms in each of these passages, on the scale of `scores`."""
        terms, places, *_ = self._in_passages
        return np.bincount(places, self._weights[terms], passages.max() + 1)[passages]

    def _score(self, terms: Sequence[str], corrects: bool) -> None:
        view = self._view
        counts = (found := self._look_up(terms)).counts
        self.idf = {term: idf(count, view.live) for term, count in zip(terms, counts, strict=True)}
        weights = list(self.idf.values())
        self.norm = math.hypot(*weights) or 1.0
        total = sum(weights) or 1
        if corrects and (suggested := self._suggestions(terms, counts)):
            others = [*dict.fromkeys(word for words in suggested.values() for word in words)]
            counts = (found := self._look_up([*terms, *others])).counts
            chosen = self._chosen(suggested, dict(zip(others, counts[len(terms) :], strict=True)))
            weights += [chosen.get(word, 0) for word in others]

        present = [at for at, count in enumerate(counts) if count and weights[at]]
        tracked, bits = sorted(present, key=weights.__getitem__)[-_TERM_BITS:], [0] * len(weights)
        for bit, at in enumerate(tracked):
            bits[at] = 1 << bit
        shares = np.array([weights[at] / total for at in tracked], np.float32)
        self.coverage = np.minimum(_MEMBERS[: 1 << len(shares), : len(shares)].dot(shares), 1)

        self._weights = np.array([weight / self.norm for weight in weights], np.float32)
        average = max(sum([one.live_length for one in view.snapshots]), 1) / max(view.live, 1)
        earned = saturated(found.frequencies, view.columns["length"][found.places], average)
        np.add.at(self.scores, found.places, weighed := earned * self._weights[found.terms])
        # No two terms share a bit, so adding them is the same as `|`, and NumPy does it faster.
        np.add.at(self.term_sets, found.places, np.array(bits, np.uint16)[found.terms])
        self._rows = distinct(found.places if all(weights) else found.places[weighed > 0])

    def _look_up(self, words: Sequence[str]) -> Found:
        """The live rows that have each word."""
        view = self._view
        scopes = zip(view.snapshots, view.passage_starts, strict=True)
        runs = [(start + first, run) for one, start in scopes for first, run in one.postings.runs()]
        self._in_passages = find(runs, words)
        terms, rows, frequencies, counts = self._in_passages
        if view.is_split and len(rows):
            rows = view.columns["owner"][rows].astype(np.intp)
            starts = run_starts(rows * len(words) + terms)
            terms, rows = terms[starts], rows[starts]
            frequencies = np.add.reduceat(frequencies, starts)
        if view.live < view.size:
            live = view.columns["alive"][rows].nonzero()[0]
            terms, rows, frequencies = terms[live], rows[live], frequencies[live]
        if len(rows) < sum(counts):
            counts = np.bincount(terms, minlength=len(words)).tolist()
        return Found(terms, rows, frequencies, counts)

    def _suggestions(self, terms: Sequence[str], counts: list[int]) -> dict[str, dict[str, int]]:
        """For each term that may be a slip, the words that resemble it, with their edits."""
        doubtful = [
            term
            for term, count in zip(terms, counts, strict=True)
            if (not count or (count <= _RARE and len(term) >= _LONG_WORD)) and can_be_misspelt(term)
        ]
        suggested: dict[str, dict[str, int]] = {}
        for term in doubtful[:_MOST_CORRECTED]:
            for snapshot in self._view.snapshots:
                for word, edits in snapshot.vocabulary.resembling(term).items():
                    if word not in self.idf:
                        suggested.setdefault(term, {})[word] = edits
        return suggested

    def _chosen(
        self, suggested: dict[str, dict[str, int]], counts: dict[str, int]
    ) -> dict[str, float]:
        """The nearest word to each slip, or else the commoner, with its weight."""
        chosen = {}
        for term, words in suggested.items():
            if live := [(edits, -counts[one], one) for one, edits in words.items() if counts[one]]:
                word = min(live)[-1]
                chosen[word] = _RESEMBLING * min(idf(counts[word], self._view.live), self.idf[term])
        return chosen
