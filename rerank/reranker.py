"""The hook after the first stage. It may improve a ranking, and never breaks a search."""

import logging
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from rerank.checkpoint import CheckpointError, first_line
from rerank.inputs import Asked, Candidate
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
        scores, failure = [], None
        if isinstance(model := self.load(settings), str):
            failure = model
        else:
            try:
                scores = model.scores(asked, pool, k)
            except Exception as error:
                failure = self._give_up(error)
        return Opinion(scores, 1000 * (time.perf_counter() - started), failure)

    def _give_up(self, error: Exception) -> str:
        reason = first_line(error)
        if not isinstance(error, CheckpointError | ImportError):
            reason = f"{type(error).__name__}: {reason}"
        if reason not in self._warned and len(self._warned) < 100:
            self._warned.add(reason)
            logger.warning("The reranker is on, but results are not reranked. %s", reason)
        return reason
