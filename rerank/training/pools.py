"""What a reranker is trained on: the first stage's real pools, with labels."""

from typing import NamedTuple

from rerank.inputs import Asked, Candidate, model_input

Pair = tuple[str, str]


class LabelledPool(NamedTuple):
    source: str
    """The data set."""
    asked: Asked
    candidates: list[Candidate]
    """In the first stage's order."""
    right: list[bool]

    @property
    def mode(self) -> str:
        return self.asked.mode

    @property
    def first_stage(self) -> list[float]:
        return [candidate.score for candidate in self.candidates]

    @property
    def teaches(self) -> bool:
        return any(self.right) and not all(self.right)

    def pairs(self, form: str) -> list[Pair]:
        query, texts = model_input(form, self.asked, self.candidates)
        return [(query, text) for text in texts]
