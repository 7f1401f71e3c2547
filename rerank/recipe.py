"""How a checkpoint wants its input built and its logit turned into a score."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rerank.checkpoint import CheckpointError

MAX_TOKENS = 192
RECIPE_KEY = "memsift_recipe"
_VERSION = 1
_TEXT_FORMS = ("text", "turn", "context")
_CONTEXT_CHARACTERS = 120

Floats = NDArray[np.floating[Any]]


class Candidate(NamedTuple):
    """A member of the pool."""

    id: str
    text: str
    score: float
    """The first stage's."""
    passage: str
    speaker: str | None = None
    previous: str | None = None
    """The turn before it in its session."""


@dataclass(frozen=True)
class Blend:
    """Weights of the two scores in a sum x. The blend is sigmoid(x - the pool's k-th best x).

    Without the centring, a pool's scores would crowd at 0 or 1, where no margin is met.
    """

    logit: float
    first_stage: float


@dataclass(frozen=True)
class Recipe:
    text: str = "text"
    blend: Mapping[str, Blend] = field(default_factory=dict)
    """By search mode. A mode without one gets the sigmoid of the logit."""

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Recipe":
        try:
            declared = json.loads(files.get("run_meta.json", b"{}")).get(RECIPE_KEY)
            if declared is None:
                return cls()
            if declared.get("version") != _VERSION:
                raise ValueError(f"version {declared.get('version')!r} is unknown; upgrade memsift")
            if (text := declared.get("text", "text")) not in _TEXT_FORMS:
                raise ValueError(f"text form {text!r} is unknown")
            return cls(text, {mode: Blend(**w) for mode, w in declared.get("blend", {}).items()})
        except (ValueError, TypeError, AttributeError) as error:
            raise CheckpointError(
                f"The recipe in run_meta.json cannot be used: {error}."
            ) from error

    def to_json(self) -> dict[str, Any]:
        return {"version": _VERSION, **asdict(self)}

    def input_text(self, candidate: Candidate) -> str:
        if self.text == "text":
            return candidate.text
        turn = (
            f"{candidate.speaker}: {candidate.passage}" if candidate.speaker else candidate.passage
        )
        if self.text == "context" and candidate.previous:
            # Last, so that it is what a cut at MAX_TOKENS loses.
            return f"{turn} | {candidate.previous[-_CONTEXT_CHARACTERS:]}"
        return turn

    def scores(self, logits: Floats, first_stage: Sequence[float], mode: str, k: int) -> Floats:
        x = logits.astype(np.float64)
        if blend := self.blend.get(mode):
            x = blend.logit * x + blend.first_stage * np.asarray(first_stage)
            x -= np.sort(x)[-min(k, len(x))]
        scores: Floats = np.exp(-np.logaddexp(0, -x))
        return scores
