"""The hook after the first stage. It may improve a ranking, and never breaks a search."""

import logging
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from rerank.checkpoint import CheckpointError, first_line
from rerank.inputs import Asked, Candidate, model_input
from rerank.policy import Opinion
from rerank.settings import RerankSettings

if TYPE_CHECKING:
    from rerank.model import Model

logger = logging.getLogger("memsift")


class Reranker:
    """Holds the checkpoints that were asked for. Each is verified and loaded once."""

    def __init__(self, threads: int, loading: AbstractContextManager[object]) -> None:
        self._threads = threads
        self._loading = loading
        self._models: dict[tuple[object, object], Model | str] = {}
        self._warned: set[str] = set()

    def load(self, settings: RerankSettings) -> "Model | str":
        """The model, or the reason that there is none."""
        key = (settings.model_path, settings.sha256)
        with self._loading:
            if key not in self._models:
                try:
                    from rerank.model import load_model

                    self._models[key] = load_model(*key, self._threads)
                except Exception as error:
                    self._models[key] = self._give_up(error)
            return self._models[key]

    def score(
        self, asked: Asked, pool: Sequence[Candidate], k: int, settings: RerankSettings
    ) -> Opinion:
        if len(pool) <= (1 if settings.reorder else k):
            return Opinion([])
        started = time.perf_counter()
        scores = self._score(asked, pool, k, settings)
        latency_ms = 1000 * (time.perf_counter() - started)
        if isinstance(scores, str):
            return Opinion([], latency_ms, failure=scores)
        return Opinion(scores, latency_ms)

    def _score(
        self, asked: Asked, pool: Sequence[Candidate], k: int, settings: RerankSettings
    ) -> list[float] | str:
        model = self.load(settings)
        if isinstance(model, str):
            return model
        try:
            logits = model.logits(*model_input(model.recipe.text, asked, pool))
            scores: list[float] = model.recipe.scores(
                logits, [one.score for one in pool], asked.mode, k
            ).tolist()
            if not all(0 <= score <= 1 for score in scores):
                raise CheckpointError("The recipe gave a non-finite score.")
            return scores
        except Exception as error:
            return self._give_up(error)

    def _give_up(self, error: Exception) -> str:
        reason = first_line(error)
        if not isinstance(error, CheckpointError | ImportError):
            reason = f"{type(error).__name__}: {reason}"
        if reason not in self._warned and len(self._warned) < 100:
            self._warned.add(reason)
            logger.warning("The reranker is on, but results are not reranked. %s", reason)
        return reason
