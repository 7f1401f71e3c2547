"""Rescorers give a second opinion on the candidates. The reranker is the one that we ship."""

import os
from typing import NamedTuple, Protocol

from rerank import RerankReport, RerankSettings
from rerank.policy import Opinion, merge
from rerank.settings import SWITCH, VARIABLES, is_switched_on, read_settings
from retrieval.open_store import OpenStore
from retrieval.search.candidates import Candidates
from retrieval.search.request import Request


class Rescorer(Protocol):
    def score(self, candidates: Candidates) -> Opinion:
        """It reads only the candidates, and reports a failure instead of raising it."""

    def merge(self, candidates: Candidates, opinion: Opinion) -> tuple[list[int], RerankReport]:
        """The places that make the top k, in order, and what changed."""


class _Reranker(NamedTuple):
    store: OpenStore
    request: Request
    settings: RerankSettings

    def score(self, candidates: Candidates) -> Opinion:
        asked, pool = candidates.for_reranker(self.request.mode)
        return self.store.reranker.score(asked, pool, self.request.k, self.settings)

    def merge(self, candidates: Candidates, opinion: Opinion) -> tuple[list[int], RerankReport]:
        return merge(candidates.rescored_pool, opinion, self.request.k, self.settings)


def rescorers_for(store: OpenStore, request: Request) -> list[Rescorer]:
    return [_Reranker(store, request, request.rerank)] if request.rerank else []


class RerankChoice:
    """Whether to rerank: the call decides, else the constructor, else the environment."""

    def __init__(self, choice: bool | RerankSettings | None) -> None:
        # Copied now, so that a later `rerank=True` sees the environment of construction.
        names = (SWITCH, *VARIABLES.values())
        self._environ = {name: os.environ[name] for name in names if name in os.environ}
        self._settings: RerankSettings | None = None
        self.default: RerankSettings | None = None
        self.default = self.settle(is_switched_on(self._environ) if choice is None else choice)
        self._settings = self.default

    def settle(self, choice: bool | RerankSettings | None) -> RerankSettings | None:
        """The settings to use, or None for off."""
        if choice is None:
            return self.default
        if choice is True:
            self._settings = self._settings or read_settings(self._environ)
            return self._settings
        if choice is False:
            return None
        if not isinstance(choice, RerankSettings):
            raise TypeError(
                f"rerank must be True, False, None or a RerankSettings, not {choice!r}."
            )
        return choice
