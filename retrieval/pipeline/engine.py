"""Open a store, and wire together the parts that a Retriever calls."""

import os
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from rerank import RerankSettings
from retrieval.embed.loading import default_threads
from retrieval.errors import StoreError
from retrieval.index.cache import IndexCache
from retrieval.instants import find_zone, machine_zone
from retrieval.pipeline.binding import Binding, EmbedderChoice
from retrieval.pipeline.listing import Lister
from retrieval.pipeline.request import Request, SearchOptions, read_request
from retrieval.pipeline.rerank_choice import RerankChoice
from retrieval.pipeline.searching import Searcher
from retrieval.pipeline.writing import Writer
from retrieval.rank.weights import Weights
from retrieval.store import catalog
from retrieval.store.opening import open_database
from retrieval.validation import check_count, check_name

DEFAULT_BUDGET_MB = 512


class Engine:
    def __init__(
        self,
        *,
        store: str | os.PathLike[str] | None = None,
        scope: str | None = "default",
        embedder: EmbedderChoice = None,
        rerank: bool | RerankSettings | None = None,
        timezone: str | None = None,
        read_only: bool = False,
        dimensions: int | None = None,
        weights: str | os.PathLike[str] | None = None,
        memory_budget_mb: int = DEFAULT_BUDGET_MB,
        threads: int | None = None,
    ) -> None:
        # Every argument is checked before a file is made.
        self._default_scope = None if scope is None else check_name(scope, "scope")
        self._rerank = RerankChoice(rerank)
        zone = None if timezone is None else find_zone(timezone)
        budget = check_count(memory_budget_mb, "memory_budget_mb", 1) << 20
        threads = default_threads() if threads is None else check_count(threads, "threads", 1)
        dimensions = None if dimensions is None else check_count(dimensions, "dimensions", 1)
        own_weights = None if weights is None else Weights.from_file(Path(weights))
        self.binding = Binding(embedder, dimensions, threads)
        self.read_only, self._threads = read_only, threads
        self.database = database = open_database(store, read_only=read_only)
        try:
            self.zone = self._settle_zone(zone)
            self.binding.check(database)
            chosen_weights = own_weights or self._stored_weights()
        except BaseException:
            database.close()
            raise
        self.indexes = IndexCache(database, self.zone, budget)
        self.lister = Lister(database, self.indexes, self.zone)
        self.searcher = Searcher(database, self.binding, self.indexes, chosen_weights, threads)
        self._writer = Writer(database, self.binding, self.zone)

    @property
    def writer(self) -> Writer:
        self._require_writable()
        return self._writer

    def scope(self, named: str | None = None) -> str:
        if named is not None:
            return check_name(named, "scope")
        if self._default_scope is None:
            raise ValueError("This Retriever was made with scope=None, so every call needs scope=.")
        return self._default_scope

    def request(self, k: int, options: SearchOptions) -> Request:
        scope, rerank = self.scope(options.get("scope")), self._rerank.settle(options.get("rerank"))
        return read_request(k, options, scope, self.zone, rerank)

    def erase(self, scope: str) -> int:
        count = self.writer.remove(scope, None)
        self.indexes.forget(scope)
        return count

    def save_weights(self, weights: str) -> None:
        with self.database.writing() as db:
            catalog.write_setting(db, "weights", weights)

    def reembed(self, embedder: EmbedderChoice, dimensions: int | None, progress: bool) -> int:
        from retrieval.pipeline.reembedding import reembed

        self._require_writable()
        dimensions = None if dimensions is None else check_count(dimensions, "dimensions", 1)
        target = Binding(embedder, dimensions, self._threads)
        return reembed(
            self.database, target, self.zone, partial(self.binding.follow, target), progress
        )

    def warmup(self, scope: str | None) -> None:
        name = self._default_scope if scope is None else self.scope(scope)
        if name is not None and not self.read_only:
            self._writer.save_snapshots(name)
        self.searcher.warmup(name, self._rerank.default)

    def close(self) -> None:
        self.database.close()
        self.indexes.clear()

    def _require_writable(self) -> None:
        if self.read_only:
            raise StoreError(f"{self.database.label} was opened with read_only=True.")

    def _settle_zone(self, given: ZoneInfo | None) -> ZoneInfo:
        with self.database.reading() as db:
            saved = catalog.settings(db).get("timezone")
        if saved is None and not self.read_only:
            with self.database.writing() as db:
                catalog.write_setting(db, "timezone", (given or machine_zone()).key, replace=False)
                saved = catalog.settings(db)["timezone"]
        return given or find_zone(saved or "UTC")

    def _stored_weights(self) -> Weights:
        with self.database.reading() as db:
            tuned = catalog.settings(db).get("weights")
        return Weights.from_json(tuned, self.database.label) if tuned else Weights.shipped()
