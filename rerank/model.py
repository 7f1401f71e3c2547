"""Load a checkpoint, on the fastest runtime that it has files for."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import NamedTuple, Protocol

import numpy as np

from rerank.checkpoint import CheckpointError, read_verified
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


def load_model(path: str | os.PathLike[str] | None, pin: str | None, threads: int) -> Model:
    files = read_verified(path, pin)
    recipe = Recipe.from_files(files)
    return Model(_load_scorer(files, threads, recipe.marks_matches), recipe)


def _load_scorer(files: Mapping[str, bytes], threads: int, marks_matches: bool) -> Scorer:
    if "model.onnx" in files:
        from rerank.onnx_scorer import OnnxScorer

        if OnnxScorer.can_tokenize(files):
            return OnnxScorer(files, threads, marks_matches)
    if not (find_spec("torch") and find_spec("transformers")):
        raise ImportError(
            "A checkpoint without model.onnx needs the `rerank` extra. "
            "In memsift's folder: pip install '.[rerank]'"
        )
    from rerank.torch_scorer import TorchScorer

    return TorchScorer(files, marks_matches)
