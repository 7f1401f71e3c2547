"""The Retriever: the one class that most programs need."""

import os
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any, Self, Unpack

from rerank import RerankSettings
from retrieval.instants import TimeLike, current_instant
from retrieval.memory import Memory
from retrieval.pipeline.binding import EmbedderChoice
from retrieval.pipeline.engine import DEFAULT_BUDGET_MB, Engine
from retrieval.pipeline.items import Item, new_entry, read_items
from retrieval.pipeline.request import Mode, SearchOptions
from retrieval.results import Explanation, Results
from retrieval.validation import check_fields, check_ids, check_name


class Retriever:
    """Stores memories and finds the ones that answer a query. Safe to share between threads.

    memories: a corpus to load. Loading it again adds nothing, and a missing time stays unknown.
    store: the path of one SQLite file, a postgresql:// URL, or None to keep everything in memory.
    scope: the tenant of calls that name none. With None, every call must name one.
    embedder: a hub id, a folder, an object with `embed_documents` and `embed_query`, or False
        for keywords only. None is the store's own model, or the default for a new store.
    rerank: True, False or a RerankSettings. With None, the environment decides.
    timezone: the IANA zone of naive times and of "yesterday". A new store saves it.
    dimensions: keep only the first so many of each vector's numbers.
    weights: the path of a weights file from `memsift tune`, in place of the store's or our own.
    memory_budget_mb: how much the indexes of all scopes may take together.
    threads: how many cores the default embedder and the reranker may use.
    """

    def __init__(
        self,
        memories: Iterable[Item] | None = None,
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
        self._engine = engine = Engine(
            store=store,
            scope=scope,
            embedder=embedder,
            rerank=rerank,
            timezone=timezone,
            read_only=read_only,
            dimensions=dimensions,
            weights=weights,
            memory_budget_mb=memory_budget_mb,
            threads=threads,
        )
        try:
            if memories is not None:
                entries = read_items(memories, None, engine.scope, engine.zone, now=None)
                engine.writer.put(entries)
        except BaseException:
            engine.close()
            raise

    def add(self, text: str, *, scope: str | None = None, **fields: Any) -> str:
        """Store one memory with any of Memory's fields, durably, and return its id.

        An omitted timestamp is now. An existing id is replaced.
        """
        engine = self._engine
        entry = new_entry(
            {**fields, "text": text}, engine.scope(scope), engine.zone, current_instant()
        )
        engine.writer.put([entry])
        return entry.record.id

    def add_many(self, items: Iterable[Item], *, scope: str | None = None) -> list[str]:
        """Store strings, mappings or Memory objects, all or none, and return their ids.

        Items may name their own scopes, unless the call names one.
        """
        engine = self._engine
        called = None if scope is None else engine.scope(scope)
        entries = read_items(items, called, engine.scope, engine.zone, current_instant())
        engine.writer.put(entries)
        return [entry.record.id for entry in entries]

    def update(self, id: str, *, scope: str | None = None, **fields: Any) -> Memory:
        """Correct a memory in place. An omitted field is unchanged, and None clears one."""
        engine, name = self._engine, self._engine.scope(scope)
        stored = engine.writer.update(name, check_name(id, "id"), check_fields(fields, engine.zone))
        return stored.to_memory(name)

    def get(self, id: str, *, scope: str | None = None) -> Memory | None:
        """The memory, even if it is superseded or expired, or None."""
        return self._engine.lister.get(self._engine.scope(scope), check_name(id, "id"))

    def memories(
        self,
        where: Mapping[str, Any] | None = None,
        limit: int | None = None,
        offset: int = 0,
        *,
        scope: str | None = None,
    ) -> list[Memory]:
        """What is stored, hidden memories too, in insertion order."""
        return self._engine.lister.memories(self._engine.scope(scope), where, limit, offset)

    def count(self, where: Mapping[str, Any] | None = None, *, scope: str | None = None) -> int:
        """How many memories `memories(where)` would list."""
        return self._engine.lister.count(self._engine.scope(scope), where)

    def history(self, id: str, *, scope: str | None = None) -> list[Memory]:
        """The memory's chain of supersession, oldest first."""
        return self._engine.lister.history(self._engine.scope(scope), check_name(id, "id"))

    def delete(self, ids: str | Iterable[str], *, scope: str | None = None) -> int:
        """Erase these memories and all that is derived from them. Returns how many went."""
        return self._engine.writer.remove(self._engine.scope(scope), check_ids(ids, "ids"))

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        scope: str | None = None,
        where: Mapping[str, Any] | None = None,
        now: TimeLike | None = None,
        as_of: TimeLike | None = None,
        timezone: str | None = None,
        min_relevance: float | None = None,
        mode: Mode = "memory",
        exact: bool = False,
        rerank: bool | RerankSettings | None = None,
    ) -> Results:
        """The k best memories that are neither superseded nor expired, best first.

        where: a filter, applied before candidates are chosen.
        now: the clock for "yesterday", recency and expiry.
        as_of: search the memories as they stood then, going by their timestamps.
        min_relevance: drop weaker candidates, which may leave none.
        mode: "memory" is the full fusion; "rrf", "dense" and "lexical" have no priors.
        exact: scan every vector even in a large scope.
        """
        options = SearchOptions(
            scope=scope,
            where=where,
            now=now,
            as_of=as_of,
            timezone=timezone,
            min_relevance=min_relevance,
            mode=mode,
            exact=exact,
            rerank=rerank,
        )
        return self._engine.searcher.search(query, self._engine.request(k, options))

    def search_many(
        self, queries: Iterable[str], k: int = 10, **options: Unpack[SearchOptions]
    ) -> list[Results]:
        """One `search` for each query, all with the same options and the same `now`."""
        return self._engine.searcher.search_many(queries, self._engine.request(k, options))

    def explain(
        self, query: str, id: str, k: int = 10, **options: Unpack[SearchOptions]
    ) -> Explanation:
        """Why that `search` does or does not return the memory `id`."""
        request = self._engine.request(k, options)
        return self._engine.searcher.explain(query, check_name(id, "id"), request)

    def scopes(self) -> list[str]:
        """The scopes that hold a memory, sorted."""
        return self._engine.lister.scopes()

    def erase(self, scope: str) -> int:
        """Erase a whole scope. Returns how many memories went."""
        return self._engine.erase(check_name(scope, "scope"))

    def reembed(
        self, embedder: EmbedderChoice, *, dimensions: int | None = None, progress: bool = False
    ) -> int:
        """Move the whole store to another embedder (None is the default one), and return how many
        memories got new vectors.

        Searches and writes go on with the old one until it switches, at once, at the end. After
        an interruption, the same call resumes. Thresholds must then be measured again.
        """
        return self._engine.reembed(embedder, dimensions, progress)

    def warmup(self, *, scope: str | None = None) -> None:
        """Load the models and the scope's indexes now, so that the first search is quick."""
        self._engine.warmup(scope)

    def close(self) -> None:
        """Release the store. Closing twice is harmless."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()
