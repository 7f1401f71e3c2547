"""What one open store holds. The operations on it are in read.py, write/, search/ and admin/."""

import logging
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self
from zoneinfo import ZoneInfo

from retrieval.api import OnError
from retrieval.core.instants import find_zone, machine_zone
from retrieval.core.validation import check_count
from retrieval.embed.backends import default_threads
from retrieval.engine.embedder import EmbedderChoice, StoreEmbedder
from retrieval.errors import StoreError
from retrieval.index.cache import IndexCache
from retrieval.rank.weights import Weights
from retrieval.store import catalog
from retrieval.store.location import open_database
from retrieval.system.forks import ForkSafeLock

if TYPE_CHECKING:
    from rerank.reranker import Reranker

DEFAULT_BUDGET_MB = 512


class OpenStore:
    """The database, with the models, indexes and settings that belong to it."""

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        *,
        embedder: EmbedderChoice = None,
        timezone: str | None = None,
        read_only: bool = False,
        dimensions: int | None = None,
        weights: str | os.PathLike[str] | None = None,
        memory_budget_mb: int = DEFAULT_BUDGET_MB,
        threads: int | None = None,
        on_embedder_error: OnError = "raise",
    ) -> None:
        # Every argument is checked before a file is made.
        zone = None if timezone is None else find_zone(timezone)
        budget = check_count(memory_budget_mb, "memory_budget_mb", 1) << 20
        own_weights = None if weights is None else Weights.from_file(Path(weights))
        self.read_only = read_only
        self._warnings: set[str] = set()
        self.threads = default_threads() if threads is None else check_count(threads, "threads", 1)
        self.embedder = StoreEmbedder(embedder, dimensions, self.threads, on_embedder_error)
        self.database = open_database(location, read_only=read_only)
        try:
            settings = self._settings(zone)
            self.zone = zone or find_zone(settings.get("timezone") or "UTC")
            self.embedder.check(self.database)
            self.weights = own_weights
            if not own_weights and (tuned := settings.get("weights")):
                self.weights = Weights.from_json(tuned, self.database.label)
        except BaseException:
            self.database.close()
            raise
        self.indexes = IndexCache(self.database, self.zone, budget)

    @cached_property
    def reranker(self) -> "Reranker":
        from rerank.reranker import Reranker

        return Reranker(self.threads, ForkSafeLock())

    def weights_in_use(self, has_default_model: bool) -> Weights:
        """Tuned weights hold only for their own embedder. After a change of it, ours take over."""
        shipped = Weights.shipped(has_default_model)
        if self.weights is None:
            return shipped
        tuned_for, name = self.weights.embedder, self.embedder.name
        if None in (tuned_for, name) or tuned_for == name:
            return self.weights.over(shipped)
        self.warn_once(
            f"The weights were tuned for the embedder {tuned_for}, so the shipped ones are used "
            f"with {name}. Run `memsift tune` again."
        )
        return shipped

    def warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logging.getLogger("memsift").warning("%s", message)

    def require_writable(self) -> None:
        if self.read_only:
            raise StoreError(f"{self.database.label} was opened with read_only=True.")

    def close(self) -> None:
        self.database.close()
        self.indexes.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _settings(self, zone: ZoneInfo | None) -> dict[str, str]:
        """A store's first writer gives it its time zone."""
        with self.database.reading() as db:
            settings = catalog.settings(db)
        if settings.get("timezone") is None and not self.read_only:
            with self.database.writing() as db:
                catalog.write_setting(db, "timezone", (zone or machine_zone()).key, replace=False)
                settings = catalog.settings(db)
        return settings
