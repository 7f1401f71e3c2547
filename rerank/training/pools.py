"""What a reranker is trained on: the first stage's real pools, with labels."""

from typing import NamedTuple

from rerank.recipe import Candidate


class LabelledPool(NamedTuple):
    source: str
    """The data set."""
    query: str
    mode: str
    candidates: list[Candidate]
    """In the first stage's order."""
    right: list[bool]

    @property
    def first_stage(self) -> list[float]:
        return [candidate.score for candidate in self.candidates]
