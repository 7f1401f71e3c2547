"""A search: read the query, find and fuse candidates, perhaps rerank, return the top k."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from rerank import RerankReport, RerankSettings
from retrieval.embed.base import MULTILINGUAL_MODEL, Vectors
from retrieval.embed.encoder import PROBES
from retrieval.errors import UnknownMemoryError
from retrieval.forking import ForkSafeLock
from retrieval.index.cache import IndexCache
from retrieval.index.scope import ScopeIndex
from retrieval.pipeline.binding import Binding, Bound
from retrieval.pipeline.explaining import explain
from retrieval.pipeline.request import MAX_QUERY_CHARACTERS, Request
from retrieval.pipeline.stage import Stage
from retrieval.rank.evidence import Evidence
from retrieval.rank.meaning import measure_meaning
from retrieval.rank.query import Query, literal_query, read_query
from retrieval.rank.weights import Weights
from retrieval.results import Explanation, Results
from retrieval.store.base import Database
from retrieval.store.reader import ScopeReader
from retrieval.store.retrying import retried
from retrieval.text.scripts import is_mostly_latin
from retrieval.text.speakers import Cast
from retrieval.validation import check_text

if TYPE_CHECKING:
    from rerank.reranker import Reranker

logger = logging.getLogger("memsift")

_Reading = tuple[Query, Vectors | None, Bound | None]


class Searcher:
    def __init__(
        self,
        database: Database,
        binding: Binding,
        indexes: IndexCache,
        weights: Weights,
        threads: int,
    ) -> None:
        self.weights = weights
        self._database = database
        self._binding = binding
        self._indexes = indexes
        self._threads = threads
        self._advised = False
        self.observer: Callable[[Mapping[str, float], RerankReport], None] | None = None
        """Is told of each search: the seconds of its stages, and what the reranker did."""

    @retried
    def search(self, text: str, request: Request) -> Results:
        started = time.perf_counter()
        with self.first_stage(text, request) as stage:
            places = stage.pool(reranked=request.rerank is not None)
            ids = stage.ids(stage.pool() if request.rerank else places)
            places = places if request.rerank else places[: request.k]
            loaded = stage.load(places)
            pool = stage.candidates(places, loaded) if request.rerank else []
        report = RerankReport()
        # The model runs with the scope released, so other searches need not wait for it.
        if request.rerank:
            top, report = self._reranker.choose(text, pool, request.k, request.mode, request.rerank)
            places, loaded = [places[at] for at in top], [loaded[at] for at in top]
            ids = ids if report.status == "fallback" else [candidate.id for candidate in pool]
        results = Results(stage.hits(places, loaded, report.scores), ids, report)
        if self.observer:
            seconds = {"embed": stage.reading_seconds}
            seconds |= {"rerank": report.latency_ms / 1000} if request.rerank else {}
            seconds["first_stage"] = time.perf_counter() - started - sum(seconds.values())
            self.observer(seconds, report)
        return results

    def search_many(self, texts: Iterable[str], request: Request) -> list[Results]:
        if isinstance(texts, str | bytes):
            raise TypeError("queries must be a list of strings. For one query, use search().")
        queries = [check_text(text, "a query", MAX_QUERY_CHARACTERS) for text in texts]
        results = [self.search(text, request) for text in queries[:1]]
        # Embedding is most of the work. Only our own model is known to be safe in threads.
        if request.mode == "lexical" or not self._binding.is_default_model:
            return results + [self.search(text, request) for text in queries[1:]]
        with ThreadPoolExecutor(self._threads) as pool:
            return results + list(pool.map(lambda text: self.search(text, request), queries[1:]))

    @retried
    def explain(self, text: str, memory_id: str, request: Request) -> Explanation:
        results = self.search(text, request)
        with self.first_stage(text, request) as stage:
            stored = stage.scope.by_id([memory_id]).get(memory_id)
            if stored is None:
                raise UnknownMemoryError(memory_id, request.scope)
            return explain(stored, results, stage, request, self.weights)

    @retried
    def warmup(self, scope: str | None, rerank: RerankSettings | None) -> None:
        if encoder := self._binding.refresh(self._database).encoder:
            encoder.query(PROBES[0])
        if rerank:
            self._reranker.load(rerank)
        if scope is not None:
            with self._indexes.current(scope) as (index, reader):
                index.warm_up(reader)

    @contextmanager
    def first_stage(self, text: str, request: Request) -> Iterator[Stage]:
        """Embeds before it takes the scope's lock, and again if a writer changed what it read."""
        check_text(text, "query", MAX_QUERY_CHARACTERS)
        last_seen = self._indexes.peek(request.scope)
        cast = last_seen.cast if last_seen and last_seen.live else None
        while True:
            started = time.perf_counter()
            reading = None if cast is None else self._read(text, cast, request)
            seconds = time.perf_counter() - started
            with self._indexes.current(request.scope) as (index, scope):
                query, vector, bound = reading or (literal_query(text), None, None)
                same_model = bound is None or bound.record.generation == scope.generation
                if not index.live or (reading and same_model and cast == index.cast):
                    evidence = self._gather(index, scope, query, vector, bound, request)
                    yield Stage(evidence, scope, request, self.weights, seconds)
                    return
                cast = index.cast
            if not same_model:
                self._binding.refresh(self._database)

    def _read(self, text: str, cast: Cast, request: Request) -> _Reading:
        if request.mode == "memory":
            query = read_query(text, cast, request.now, request.zone)
        else:
            query = literal_query(text)
        if request.mode == "lexical" or query.is_blank:
            return query, None, None
        bound = self._binding.get(self._database)
        if bound.encoder is None:
            if request.mode == "dense":
                raise ValueError('mode="dense" needs an embedder, but this is keywords only.')
            return query, None, bound
        if not is_mostly_latin(query.embedded) and bound.encoder.reads_latin_only:
            self._advise(bound.encoder.name)
            if request.mode != "dense":
                return query, None, bound
        return query, bound.encoder.query(query.embedded) if query.has_topic else None, bound

    def _gather(
        self,
        index: ScopeIndex,
        scope: ScopeReader,
        query: Query,
        vector: Vectors | None,
        bound: Bound | None,
        request: Request,
    ) -> Evidence:
        eligible = visible = index.visible(request.now, request.as_of)
        if request.where:
            eligible = index.matching(request.where, scope)
            eligible = eligible if visible is None else eligible & visible
        meaning = None
        if vector is not None and bound and bound.encoder:
            meaning = measure_meaning(
                index, scope, vector, bound.encoder.unrelated_cosine, request.exact
            )
        return Evidence(index, query, meaning, visible, eligible, request.now)

    @cached_property
    def _reranker(self) -> "Reranker":
        from rerank.reranker import Reranker

        return Reranker(self._threads, ForkSafeLock())

    def _advise(self, model: str) -> None:
        if not self._advised:
            self._advised = True
            logger.warning(
                "%s reads only the Latin script, so queries in other scripts are ranked by "
                "keywords. To search them by meaning too, use the embedder %s.",
                model,
                MULTILINGUAL_MODEL,
            )
