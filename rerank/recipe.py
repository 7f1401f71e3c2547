"""How a checkpoint wants its input built and its logit turned into a score."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rerank.checkpoint import CheckpointError

RECIPE_KEY = "memsift_recipe"
_VERSION_OF_FORM = {"text": 1, "turn": 1, "context": 1, "conversation": 2}

Floats = NDArray[np.floating[Any]]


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
    """The form of the model's input."""
    blend: Mapping[str, Blend] = field(default_factory=dict)
    """By search mode. A mode without one gets the sigmoid of the logit."""

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Recipe":
        try:
            declared = json.loads(files.get("run_meta.json", b"{}")).get(RECIPE_KEY)
            if declared is None:
                return cls()
            version, text = declared.get("version"), declared.get("text", "text")
            if version not in _VERSION_OF_FORM.values():
                raise ValueError(f"version {version!r} is unknown; upgrade memsift")
            if _VERSION_OF_FORM.get(text, version + 1) > version:
                raise ValueError(f"text form {text!r} is unknown in version {version}")
            return cls(text, {mode: Blend(**w) for mode, w in declared.get("blend", {}).items()})
        except (ValueError, TypeError, AttributeError) as error:
            raise CheckpointError(
                f"The recipe in run_meta.json cannot be used: {error}."
            ) from error

    def to_json(self) -> dict[str, Any]:
        return {"version": _VERSION_OF_FORM[self.text], **asdict(self)}

    @property
    def marks_matches(self) -> bool:
        """Whether the model takes the token types of `inputs.token_types`."""
        return self.text == "conversation"

    def scores(self, logits: Floats, first_stage: Sequence[float], mode: str, k: int) -> Floats:
        x = logits.astype(np.float64)
        if blend := self.blend.get(mode):
            x = blend.logit * x + blend.first_stage * np.asarray(first_stage)
            x -= np.sort(x)[-min(k, len(x))]
        scores: Floats = np.exp(-np.logaddexp(0, -x))
        return scores
