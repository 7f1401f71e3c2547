"""Load a checkpoint, on the fastest runtime that it has files for."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import NamedTuple, Protocol

import numpy as np

from rerank.checkpoint import CheckpointError, read_verified
from rerank.inputs import Asked, Candidate, model_input
from rerank.recipe import Floats, Recipe


class Scorer(Protocol):
    def logits(self, query: str, texts: Sequence[str]) -> Floats:
        """One row for each text, one column for each label."""


class Model(NamedTuple):
    scorer: Scorer
    recipe: Recipe

    def logits(self, query: str, texts: Sequence[str]) -> Floats:
        """One finite logit for each text. Of two labels, the second's over the first's."""
        raw = self.scorer.logits(query, texts).reshape(len(texts), -1)
        if raw.shape[1] > 2:
            raise CheckpointError(f"The model has {raw.shape[1]} labels; a reranker has 1 or 2.")
        if not np.isfinite(raw).all():
            raise CheckpointError("The model gave a non-finite score.")
        logits: Floats = raw[:, 0] if raw.shape[1] == 1 else raw[:, 1] - raw[:, 0]
        return logits

    def scores(self, asked: Asked, pool: Sequence[Candidate], k: int) -> list[float]:
        logits = self.logits(*model_input(self.recipe.text, asked, pool))
        scores = self.recipe.scores(logits, [one.score for one in pool], asked.mode, k)
        if not np.isfinite(scores).all():
            raise CheckpointError("The recipe gave a non-finite score.")
        return [float(score) for score in scores]


def load_model(path: str | os.PathLike[str] | None, pin: str | None, threads: int) -> Model:
    files = read_verified(path, pin)
    recipe = Recipe.from_files(files)
    if "model.onnx" in files:
        from rerank.onnx_scorer import OnnxScorer

        if OnnxScorer.can_tokenize(files):
            return Model(OnnxScorer(files, threads, recipe.marks_matches), recipe)
    if not (find_spec("torch") and find_spec("transformers")):
        raise ImportError(
            "A checkpoint without model.onnx needs the `rerank` extra. "
            "In memsift's folder: pip install '.[rerank]'"
        )
    from rerank.torch_scorer import TorchScorer

    return Model(TorchScorer(files, recipe.marks_matches), recipe)
