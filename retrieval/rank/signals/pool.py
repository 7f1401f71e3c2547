"""What several signals need to know about the candidates, worked out once."""

from collections.abc import Iterator

import numpy as np

from retrieval.index.arrays import Array
from retrieval.instants import BEGINNING
from retrieval.rank.evidence import Evidence

Signals = Iterator[tuple[str, Array]]

# Below the first, one kind of unrelated is as good as another. Above the second, a lone match in
# a huge scope would drown every other signal.
_LEAST_Z, _MOST_Z = -1.0, 8.0
_LEADERS = 16
_HALF_SETTLED = 20


class Pool:
    def __init__(self, evidence: Evidence, rows: Array) -> None:
        self.evidence = evidence
        self.query = evidence.query
        self.rows = rows
        self.window = evidence.window(rows)
        """Five rows of row numbers: two turns before, the candidates, two turns after."""
        keywords, meaning = evidence.keywords, evidence.meaning
        self.keywords = keywords.scores.take(self.window[1:3]) / keywords.norm
        """Of the previous turns and of the candidates."""
        self.terms = keywords.term_sets.take(self.window)
        self.match = 2 * self.keywords[1]
        """A rough score from the two indexes alone."""
        self.meaning: Array | None = None
        self.vectors: Array | None = None
        if meaning:
            z = meaning.standardised(meaning.cosines(self.window))
            self.meaning = np.minimum(np.maximum(z, _LEAST_Z), _MOST_Z)
            self.match += 0.6 * self.meaning[2]
            self.vectors = meaning.vectors(rows)
        self.leaders = (-self.match).argsort(kind="stable")[:_LEADERS]
        """Positions of the best by `match`, best first."""
        self.settled = evidence.index.live / (evidence.index.live + _HALF_SETTLED)
        """Scales the priors down in a small scope, where no match can stand out far."""
        self.times = self.column("timestamp")
        self.dated = self.times != BEGINNING

    def column(self, name: str) -> Array:
        return self.evidence.index.rows[name].take(self.rows)
