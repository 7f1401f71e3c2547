"""AgentMemory: a Retriever's scope, as an agent uses it from an event loop."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Unpack

from rerank.settings import DEFAULT_POOL
from retrieval.agent.blend import ClassicBlend, importance_of, rank_classically, recency
from retrieval.agent.consolidation import extract, save_summary, unsummarised_clusters
from retrieval.agent.context import write_context
from retrieval.api import MemoryApi, SearchOptions, choose_scope
from retrieval.instants import to_datetime
from retrieval.memory import Memory
from retrieval.results import Hit
from retrieval.search.request import read_clock
from retrieval.text.traits import is_small_talk
from retrieval.validation import check_count

_CONTEXT_HITS = 20
# Under the usual threshold: a model can ignore a useless line, but cannot guess a missing one.
_CONTEXT_RELEVANCE = 0.1


class AgentMemory:
    """One scope's memory. Every call does its work in a thread, and never blocks the event loop.

    scope: None is the Retriever's own.
    blend: rank by a ClassicBlend, and not as `search` does.
    working_capacity: how many memories `working_memory` holds.
    """

    def __init__(
        self,
        retriever: MemoryApi,
        *,
        scope: str | None = None,
        blend: ClassicBlend | None = None,
        working_capacity: int = 10,
    ) -> None:
        if not isinstance(retriever, MemoryApi):
            raise TypeError(f"retriever must be a Retriever, not {type(retriever).__name__}.")
        if not isinstance(blend, ClassicBlend | None):
            raise TypeError(f"blend must be a ClassicBlend or None, not {blend!r}.")
        self._retriever = retriever
        self._scope = choose_scope(scope, retriever.scope)
        self._blend = blend
        self._capacity = check_count(working_capacity, "working_capacity", 0)
        self._working: list[Memory] = []
        self._changing = threading.Lock()

    @property
    def working_memory(self) -> list[Memory]:
        """What was stored or recalled, by falling importance times recency at the last call."""
        return list(self._working)

    async def store(
        self,
        content: str,
        importance: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> str:
        """Add a memory, with any of Memory's fields, and return its id."""

        def work() -> str:
            name = self._retriever.add(
                content, scope=self._scope, importance=importance, metadata=metadata, **fields
            )
            self._attend([name])
            return name

        return await asyncio.to_thread(work)

    async def recall(
        self, query: str, top_k: int = 5, **options: Unpack[SearchOptions]
    ) -> list[Hit]:
        """The best hits, with the options of `search`. Each is counted as accessed."""
        return await asyncio.to_thread(lambda: self._accessed(self._search(query, top_k, options)))

    async def context(
        self,
        query: str,
        budget: int = 2000,
        *,
        measure: Callable[[str], int] = len,
        **options: Unpack[SearchOptions],
    ) -> str:
        """Dated memories for a prompt, a line each, without near-duplicates or irrelevant ones.

        `measure` of the result never exceeds `budget`; pass a token counter to budget in tokens.
        It is empty if nothing is relevant, or if the query is only "ok, thanks".
        """
        check_count(budget, "budget", 0)
        options.setdefault("min_relevance", _CONTEXT_RELEVANCE)

        def work() -> str:
            if isinstance(query, str) and is_small_talk(query):
                return ""
            hits = self._search(query, _CONTEXT_HITS, options)
            zone = read_clock(options, self._retriever.timezone)[0]
            text, used = write_context(query, hits, budget, zone, measure)
            self._accessed(used)
            return text

        return await asyncio.to_thread(work)

    async def forget(self, ids: str | Iterable[str]) -> int:
        """Erase memories, and their summaries. Returns how many went."""

        def work() -> int:
            count = self._retriever.delete(ids, scope=self._scope)
            self._attend([])
            return count

        return await asyncio.to_thread(work)

    async def consolidate(
        self, summariser: Callable[[Sequence[Memory]], str | Awaitable[str]] | None = None
    ) -> list[Memory]:
        """Give each cluster of three or more related memories a summary, and return the new ones.

        The sources stay. Without a `summariser`, which may be async, a summary quotes them.
        """
        made = []
        for cluster in await asyncio.to_thread(unsummarised_clusters, self._retriever, self._scope):
            written = await asyncio.to_thread(summariser or extract, cluster)
            text = await written if inspect.isawaitable(written) else written
            made.append(
                await asyncio.to_thread(save_summary, self._retriever, self._scope, cluster, text)
            )
        return [summary for summary in made if summary]

    def _search(self, query: str, count: int, options: SearchOptions) -> list[Hit]:
        if "scope" in options:
            raise TypeError("An AgentMemory has one scope. For another, make another.")
        check_count(count, "top_k", 1)
        options = options | {"scope": self._scope}
        if self._blend is None:
            return list(self._retriever.search(query, count, **options))
        now = to_datetime(read_clock(options, self._retriever.timezone)[1])
        options |= {"mode": "dense", "rerank": False, "now": now}
        nearest = self._retriever.search(query, max(count, DEFAULT_POOL), **options)
        return rank_classically(nearest, self._blend, now)[:count]

    def _accessed(self, hits: Sequence[Hit]) -> list[Hit]:
        names = [hit.id for hit in hits]
        if names and not self._retriever.read_only:
            self._retriever.record_access(names, scope=self._scope)
        current = self._attend(names)
        return [
            replace(hit, memory=now)
            if (now := current.get(hit.id)) and now.text == hit.text
            else hit
            for hit in hits
        ]

    def _attend(self, names: Sequence[str]) -> dict[str, Memory]:
        """Bring these into working memory. All of it is read again, so that what is gone leaves."""
        with self._changing:
            wanted = [*names, *(str(one.id) for one in self._working)]
            found, now = self._retriever.visible(wanted, scope=self._scope), datetime.now(UTC)
            current = {str(one.id): one for one in found}

            def weight(memory: Memory) -> float:
                used = max(filter(None, (memory.last_accessed, memory.timestamp)), default=None)
                return importance_of(memory) * recency(used, now)

            self._working = sorted(current.values(), key=lambda one: -weight(one))[: self._capacity]
        return current
