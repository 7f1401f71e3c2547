"""AgentMemory: a Retriever's scope, as an agent uses it from an event loop."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, Unpack

from retrieval.agent import MemoryApi
from retrieval.agent.consolidation import extract, save_summary, unsummarised_clusters
from retrieval.agent.extraction import Extractor, memories_near, read_facts
from retrieval.api import SearchOptions, TurnFields, choose_scope, choose_scopes
from retrieval.context.builder import build_context
from retrieval.context.cleaning import all_cleaned
from retrieval.core.instants import to_datetime
from retrieval.core.memory import Memory
from retrieval.core.results import POOL, Hit, Remembered
from retrieval.core.validation import check_count
from retrieval.query.messages import QueryLike
from retrieval.rank.classic import ClassicBlend, importance_of, rank_classically, recency
from retrieval.search.request import read_clock

P = ParamSpec("P")
T = TypeVar("T")


def _in_a_thread(work: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @wraps(work)
    async def call(*arguments: P.args, **options: P.kwargs) -> T:
        return await asyncio.to_thread(work, *arguments, **options)

    return call


class AgentMemory:
    """One scope's memory. Every call does its work in a thread, and never blocks the event loop.

    retriever: a Retriever, or a client from `connect`.
    scope: None is the Retriever's own.
    also_read: other scopes that `recall` and `context` read. Nothing is ever written to them.
    extractor: a plain or async function that `observe` calls with the new turns and the memories
        near them. It returns the facts to store, as `add_many` takes them.
    blend: rank by a ClassicBlend, and not as `search` does.
    working_capacity: how many memories `working_memory` holds.
    """

    def __init__(
        self,
        retriever: MemoryApi,
        *,
        scope: str | None = None,
        also_read: str | Iterable[str] = (),
        extractor: Extractor | None = None,
        blend: ClassicBlend | None = None,
        working_capacity: int = 10,
    ) -> None:
        if not isinstance(retriever, MemoryApi):
            raise TypeError(f"retriever must be a Retriever, not {type(retriever).__name__}.")
        if not isinstance(blend, ClassicBlend | None):
            raise TypeError(f"blend must be a ClassicBlend or None, not {blend!r}.")
        if not (extractor is None or callable(extractor)):
            raise TypeError(f"extractor must be a function, not {type(extractor).__name__}.")
        self._retriever = retriever
        self._extractor = extractor
        self._scope = choose_scope(scope, retriever.scope)
        others = [also_read] if isinstance(also_read, str) else also_read
        if not isinstance(others, Iterable):
            raise TypeError(f"also_read must be a list of scopes, not {type(others).__name__}.")
        self._readable = choose_scopes([self._scope, *others], None)
        self._blend = blend
        self._capacity = check_count(working_capacity, "working_capacity", 0)
        self._working: list[Memory] = []
        self._changing = threading.Lock()

    @property
    def working_memory(self) -> list[Memory]:
        """What was stored or recalled, by falling importance times recency at the last call."""
        return list(self._working)

    @_in_a_thread
    def store(
        self,
        content: str,
        importance: float | None = None,
        metadata: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> str:
        """Add a memory, with any of Memory's fields, and return its id."""
        name = self._retriever.add(
            content, scope=self._scope, importance=importance, metadata=metadata, **fields
        )
        self._attend([name])
        return name

    @_in_a_thread
    def remember(self, text: str, **fields: Any) -> Remembered:
        """As `store`, but what is already remembered is not repeated. See `Retriever.remember`."""
        remembered = self._retriever.remember(text, scope=self._scope, **fields)
        self._attend([remembered.id])
        return remembered

    async def observe(
        self, messages: Sequence[Any], *, session: str, **fields: Unpack[TurnFields]
    ) -> list[str]:
        """Store a conversation's new turns, and the extractor's facts. Returns the new ids.

        Nothing is written until the extractor has returned, so a call that fails can be repeated.
        """
        # The caller's loop may append to its list while this call is still at work.
        messages = messages.copy() if isinstance(messages, list) else messages
        api, scope, facts = self._retriever, self._scope, []
        new_turns = partial(api.new_turns, messages, session=session, scope=scope, **fields)
        observe = partial(api.observe, messages, session=session, scope=scope, **fields)
        turns = await asyncio.to_thread(new_turns) if self._extractor and not api.read_only else []
        if self._extractor and turns:
            related = await asyncio.to_thread(memories_near, api, scope, turns)
            drawn = await asyncio.to_thread(self._extractor, list(turns), related)
            drawn = await drawn if inspect.isawaitable(drawn) else drawn
            # An extractor that is a generator does its work only now.
            facts = await asyncio.to_thread(read_facts, drawn)

        def work() -> list[str]:
            # If another writer has stored some of the turns meanwhile, a fact would be derived
            # only from the rest. Once all are stored, its sources are looked for among them all.
            ids = observe() if facts and 0 < len(new_turns()) < len(turns) else []
            ids += observe(facts=facts)
            if facts:
                said = {one.id for one in turns}
                self._attend([name for name in ids if name not in said])
            return ids

        return await asyncio.to_thread(work)

    @_in_a_thread
    def update(self, id: str, **fields: Any) -> Memory:
        """Correct a memory in place, or link it to the one that it `supersedes`."""
        memory = self._retriever.update(id, scope=self._scope, **fields)
        self._attend([])
        return memory

    @_in_a_thread
    def recall(
        self, query: QueryLike, top_k: int = 5, **options: Unpack[SearchOptions]
    ) -> list[Hit]:
        """The best hits, with the options of `search`. Each of its own is counted as accessed."""
        check_count(top_k, "top_k", 1)
        hits = self._search(query, top_k, **self._in_its_scopes(options))
        current = self._count_access([hit.memory for hit in hits])
        return [
            replace(hit, memory=now)
            if (now := current.get(hit.id))
            and (now.scope, now.text) == (hit.memory.scope, hit.text)
            else hit
            for hit in hits
        ]

    @_in_a_thread
    def context(
        self,
        query: QueryLike,
        budget: int = 2000,
        *,
        measure: Callable[[str], int] = len,
        **options: Unpack[SearchOptions],
    ) -> str:
        """As `Retriever.context`. Those of its own memories that are shown count as accessed."""
        given = self._in_its_scopes(options)
        built = build_context(self._retriever, query, budget, measure, given, blend=self._blend)
        if built.memories:
            self._count_access(built.memories)
        return built.text

    @_in_a_thread
    def forget(
        self, ids: str | Iterable[str], *, exchange: bool = False, keep_derived: bool = False
    ) -> int:
        """As `Retriever.delete`. What is erased also leaves working memory."""
        count = self._retriever.delete(
            ids, scope=self._scope, exchange=exchange, keep_derived=keep_derived
        )
        self._attend([])
        return count

    async def consolidate(
        self, summariser: Callable[[Sequence[Memory]], str | Awaitable[str]] | None = None
    ) -> list[Memory]:
        """Give each cluster of three or more related memories a summary, and return the new ones.

        The sources stay. Without a `summariser`, which may be async, a summary quotes them.
        """
        api, scope, made = self._retriever, self._scope, []
        for cluster in await asyncio.to_thread(unsummarised_clusters, api, scope):
            # A summary is shown exactly, so it must not quote what a prompt would leave out.
            shown = await asyncio.to_thread(all_cleaned, cluster, api.mask_secrets)
            if not shown:
                continue
            written = await asyncio.to_thread(summariser or extract, shown)
            text = await written if inspect.isawaitable(written) else written
            made.append(await asyncio.to_thread(save_summary, api, scope, cluster, text))
        return [summary for summary in made if summary]

    def _in_its_scopes(self, options: SearchOptions) -> SearchOptions:
        if "scope" in options:
            raise TypeError("An AgentMemory has one scope. To read others too, give also_read.")
        return options | {"scope": self._readable}

    def _search(self, query: QueryLike, count: int, **options: Unpack[SearchOptions]) -> list[Hit]:
        if self._blend is None:
            return list(self._retriever.search(query, count, **options))
        now = to_datetime(read_clock(options, self._retriever.timezone)[1])
        options |= {"mode": "dense", "rerank": False, "now": now}
        nearest = self._retriever.search(query, max(count, POOL), **options)
        return rank_classically(nearest, self._blend, now)[:count]

    def _count_access(self, memories: Sequence[Memory]) -> dict[str, Memory]:
        names = [str(one.id) for one in memories if one.scope == self._scope]
        if names and not self._retriever.read_only:
            self._retriever.record_access(names, scope=self._scope)
        return self._attend(names)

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
