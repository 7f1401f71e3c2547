"""The Retriever: the one class that most programs need."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Unpack, cast

from rerank import RerankSettings
from retrieval.api import (
    Handle,
    Item,
    Mode,
    Occasion,
    OnError,
    SearchOptions,
    TurnFields,
    ViewOptions,
    Where,
    check_view,
    choose_scopes,
)
from retrieval.context.briefing import brief
from retrieval.context.builder import MOST_HITS, build_context
from retrieval.context.findings import find
from retrieval.context.hints import hints_for
from retrieval.core.instants import TimeLike, current_instant
from retrieval.core.memory import Memory
from retrieval.core.results import Explanation, Findings, Neighbours, Remembered, Results
from retrieval.core.validation import (
    MAX_NAME_CHARACTERS,
    check_fields,
    check_flag,
    check_ids,
    check_name,
    check_text,
)
from retrieval.core.where import parse_restriction
from retrieval.engine import read
from retrieval.engine.embedder import EmbedderChoice
from retrieval.engine.open_store import DEFAULT_BUDGET_MB, OpenStore
from retrieval.errors import EmbedderError
from retrieval.index.filters import matching_ids
from retrieval.query.messages import QueryLike, read_conversation
from retrieval.rank.classic import ClassicBlend
from retrieval.search import pipeline
from retrieval.search.clusters import find_clusters
from retrieval.search.request import Request, RerankChoice, read_request
from retrieval.write import forget
from retrieval.write.entries import new_entry, read_items
from retrieval.write.intake import load_corpus
from retrieval.write.observe import Observation
from retrieval.write.remember import remember
from retrieval.write.writer import Writer


class Retriever(Handle):
    """Stores memories and finds the ones that answer a query. Safe to share between threads.

    memories: a corpus to load. Loading it again adds nothing, and a missing time stays unknown.
    store: the path of one SQLite file, a postgresql:// URL, or None to keep everything in memory.
    scope: the tenant of calls that name none. With None, every call must name one.
    embedder: a hub id, a folder, "openai:MODEL", an object with `embed_documents` and
        `embed_query`, or False for keywords only. None is the store's own model, or the default
        for a new store.
    rerank: True, False or a RerankSettings. With None, the environment decides.
    timezone: the IANA zone of naive times and of "yesterday". A new store saves it.
    dimensions: keep only the first so many of each vector's numbers.
    weights: the path of a weights file from `memsift tune`, in place of the store's or our own.
    memory_budget_mb: how much the indexes of all scopes may take together.
    threads: how many cores an ONNX embedder and the reranker may use.
    on_embedder_error: with "keywords", a search goes on by keywords when the embedder fails, and
        `Results.degraded` says why. A write always raises.
    mask_secrets: replace credentials with "[secret]" in the turns that are stored and shown.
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
        on_embedder_error: OnError = "raise",
        mask_secrets: bool = True,
    ) -> None:
        self._mask_secrets = check_flag(mask_secrets, "mask_secrets")
        self._scope = None if scope is None else check_name(scope, "scope")
        self._rerank = RerankChoice(rerank)
        self._store = OpenStore(
            store,
            embedder=embedder,
            timezone=timezone,
            read_only=read_only,
            dimensions=dimensions,
            weights=weights,
            memory_budget_mb=memory_budget_mb,
            threads=threads,
            on_embedder_error=on_embedder_error,
        )
        self._zone, self._read_only = self._store.zone, self._store.read_only
        try:
            if memories is not None:
                entries = read_items(memories, None, self._scope, self.timezone, now=None)
                load_corpus(self._store, entries)
        except BaseException:
            self.close()
            raise

    def add(self, text: str, *, scope: str | None = None, **fields: Any) -> str:
        """Store one memory with any of Memory's fields, durably, and return its id.

        An omitted timestamp is now. An existing id is replaced.
        """
        fields["text"] = text
        entry = new_entry(fields, self._in(scope), self.timezone, current_instant())
        Writer(self._store).put([entry])
        return entry.record.id

    def add_many(self, items: Iterable[Item], *, scope: str | None = None) -> list[str]:
        """Store strings, mappings or Memory objects, all or none, and return their ids.

        Items may name their own scopes, unless the call names one.
        """
        called = None if scope is None else self._in(scope)
        entries = read_items(items, called, self._scope, self.timezone, current_instant())
        Writer(self._store).put(entries)
        return [entry.record.id for entry in entries]

    def remember(self, text: str, *, scope: str | None = None, **fields: Any) -> Remembered:
        """As `add`, but a visible memory with the same text and speaker is not stored again.

        Spacing and the case of ordinary words do not count. Another date, or an id, always stores.
        A repeat becomes the latest memory, lasts as the call says, and gains the given fields.
        To mark a hint in `related` as outdated, call `update(id, supersedes=...)`.
        """
        own = self._in(scope)
        name, is_new = remember(self._store, own, fields | {"text": text})
        request = self._request(1, {"scope": own})
        return Remembered(name, is_new, hints_for(self._store, name, request))

    def observe(
        self,
        messages: Sequence[Any],
        *,
        session: str,
        scope: str | None = None,
        facts: Iterable[Item] = (),
        **fields: Unpack[TurnFields],
    ) -> list[str]:
        """Store the user's and the assistant's turns that `session` has not had, all or none.

        messages: the whole transcript, any part that overlaps the last one, or only new turns.
        facts: items as for `remember`, which are derived from the turns.
        fields: the `timestamp`, `metadata`, `tags` and `expires_at` of the new turns.

        Returns the new ids: those of the turns, then those of the facts.
        """
        return self._observation(messages, session, scope, fields).store(facts)

    def new_turns(
        self,
        messages: Sequence[Any],
        *,
        session: str,
        scope: str | None = None,
        **fields: Unpack[TurnFields],
    ) -> list[Memory]:
        """The turns that `observe` would store now, with the ids that they would get."""
        return self._observation(messages, session, scope, fields).preview()

    def update(self, id: str, *, scope: str | None = None, **fields: Any) -> Memory:
        """Correct a memory in place. An omitted field is unchanged, and None clears one."""
        name, changes = self._in(scope), check_fields(fields, self.timezone)
        inherits = "supersedes" in changes and "pinned" not in changes
        id = check_name(id, "id")
        stored = Writer(self._store).update(name, id, changes, inherits_pin=inherits)
        return stored.to_memory(name)

    def record_access(self, ids: str | Iterable[str], *, scope: str | None = None) -> None:
        """Add one to each memory's `access_count`, and set its `last_accessed` to now."""
        Writer(self._store).count_access(self._in(scope), check_ids(ids, "ids"))

    def get(self, id: str, *, scope: str | None = None) -> Memory | None:
        """The memory, even if it is superseded or expired, or None."""
        return read.get(self._store, self._in(scope), check_name(id, "id"))

    def visible(self, ids: str | Iterable[str], *, scope: str | None = None) -> list[Memory]:
        """Those of these memories that exist and are neither superseded nor expired, in order."""
        return read.visible(self._store, self._in(scope), check_ids(ids, "ids"))

    def memories(
        self,
        where: Where = None,
        limit: int | None = None,
        offset: int = 0,
        *,
        scope: str | None = None,
        newest_first: bool = False,
    ) -> list[Memory]:
        """What is stored, hidden memories too, in insertion order.

        newest_first: order by timestamp instead, with the undated last.
        """
        return read.memories(self._store, self._in(scope), where, limit, offset, newest_first)

    def pins(self, **options: Unpack[ViewOptions]) -> list[Memory]:
        """The pinned memories that a search with these options could see, in insertion order."""
        view = self._request(1, check_view(options, "pins"))
        return read.pins(self._store, view.scopes, view.where, view.now, view.as_of)

    def neighbours(
        self, ids: str | Iterable[str], **options: Unpack[ViewOptions]
    ) -> dict[str, Neighbours]:
        """By id, the turns just before and after each of these memories in its session.

        A turn that a search with these options could not see is None. Unknown ids are left out.
        """
        view = self._request(1, check_view(options, "neighbours"))
        name, chosen = self._in(cast(str, options.get("scope"))), check_ids(ids, "ids")
        return read.neighbours(self._store, name, chosen, view.where, view.now, view.as_of)

    def count(self, where: Where = None, *, scope: str | None = None) -> int:
        """How many memories `memories(where)` would list."""
        return read.count(self._store, self._in(scope), where)

    def history(self, id: str, *, scope: str | None = None) -> list[Memory]:
        """The memory's chain of supersession, oldest first."""
        return read.history(self._store, self._in(scope), check_name(id, "id"))

    def exchanges(self, ids: str | Iterable[str], *, scope: str | None = None) -> list[Memory]:
        """All that `delete(ids, exchange=True)` would erase, in insertion order."""
        return forget.exchanges(self._store, self._in(scope), check_ids(ids, "ids"))

    def delete(
        self,
        ids: str | Iterable[str],
        *,
        scope: str | None = None,
        exchange: bool = False,
        keep_derived: bool = False,
    ) -> int:
        """Erase these memories and all that is derived from them. Returns how many went.

        exchange: also erase the rest of each turn's exchange, since a reply repeats what it
            answers, and the turns that a fact was drawn from.
        keep_derived: keep the facts and summaries that were drawn from them.
        """
        name, chosen = self._in(scope), check_ids(ids, "ids")
        return forget.delete(self._store, name, lambda _: chosen, exchange, keep_derived)

    def delete_where(
        self,
        where: Where,
        *,
        scope: str | None = None,
        exchange: bool = False,
        keep_derived: bool = False,
    ) -> int:
        """As `delete`, for all that pass a filter, in one transaction. An empty filter raises."""
        select = partial(matching_ids, parse_restriction(where, self.timezone))
        return forget.delete(self._store, self._in(scope), select, exchange, keep_derived)

    def search(
        self,
        query: QueryLike,
        k: int = 10,
        *,
        scope: str | Sequence[str] | None = None,
        where: Where = None,
        now: TimeLike | None = None,
        as_of: TimeLike | None = None,
        timezone: str | None = None,
        min_relevance: float | None = None,
        mode: Mode = "memory",
        exact: bool = False,
        rerank: bool | RerankSettings | None = None,
    ) -> Results:
        """The k best memories that are neither superseded nor expired, best first.

        query: a text, or a list of messages of which the last is the turn.
        scope: one, or a list of several to rank together.
        where: a filter, applied before candidates are chosen.
        now: the clock for "yesterday", recency and expiry.
        as_of: search the memories as they stood then, going by their timestamps.
        min_relevance: drop weaker candidates, which may leave none.
        mode: "memory" is the full fusion; "rrf", "dense" and "lexical" have no priors.
        exact: scan every vector even in a large scope.
        """
        given = locals()
        options: Any = {name: given[name] for name in SearchOptions.__annotations__}
        return pipeline.search(self._store, read_conversation(query), self._request(k, options))

    def search_many(
        self, queries: Iterable[QueryLike], k: int = 10, **options: Unpack[SearchOptions]
    ) -> list[Results]:
        """One `search` for each query, all with the same options and the same `now`."""
        return pipeline.search_many(self._store, queries, self._request(k, options))

    def explain(
        self, query: QueryLike, id: str, k: int = 10, **options: Unpack[SearchOptions]
    ) -> Explanation:
        """Why that `search` does or does not return the memory `id`."""
        name, request = check_name(id, "id"), self._request(k, options)
        return pipeline.explain(self._store, read_conversation(query), name, request)

    def context(
        self,
        query: QueryLike,
        budget: int = 2000,
        measure: Callable[[str], int] = len,
        **options: Unpack[SearchOptions],
    ) -> str:
        """Dated lines for a prompt: the pins, and then what bears on the turn, best first.

        `measure` of the result never exceeds `budget`; pass a token counter to budget in tokens.
        Small talk, and a turn about nothing that is remembered, get only the pins.
        """
        return build_context(self, query, budget, measure, options).text

    def related(self, id: str, k: int = 5, **options: Unpack[SearchOptions]) -> Results:
        """The visible memories nearest to a stored one, without it. Nothing is embedded.

        The default mode ranks them by cosine, or by keywords in a store without vectors. If
        several scopes are named, the first that has `id` supplies the memory.
        """
        request = self._request(k, options | {"rerank": options.get("rerank") or False})
        return pipeline.related(self._store, check_name(id, "id"), request)

    def clusters(
        self, *, exclude: Iterable[str] = (), scope: str | None = None
    ) -> list[list[Memory]]:
        """Groups of 3 to 20 visible memories that are close in meaning. None is in two groups.

        Small talk is left out, and so are the ids in `exclude`.
        """
        return find_clusters(self._store, self._in(scope), check_ids(exclude, "exclude"))

    def scopes(self, *, prefix: str = "") -> list[str]:
        """The scopes that hold a memory and whose names start with `prefix`, sorted."""
        return read.scopes(self._store, check_text(prefix, "prefix", MAX_NAME_CHARACTERS))

    def erase(self, scope: str) -> int:
        """Erase a whole scope, with its record of sources. Returns how many memories went."""
        return Writer(self._store).erase(check_name(scope, "scope"))

    def reembed(
        self, embedder: EmbedderChoice, *, dimensions: int | None = None, progress: bool = False
    ) -> int:
        """Move the whole store to another embedder (None is the default one), and return how many
        memories got new vectors.

        Searches and writes go on with the old one until it switches, at once, at the end. After
        an interruption, the same call resumes. Thresholds must then be measured again.
        """
        from retrieval.admin.reembed import reembed

        return reembed(self._store, embedder, dimensions, progress)

    def warmup(self, *, scope: str | None = None) -> None:
        """Load the models and the scope's indexes now, so that the first search is quick."""
        name = self._scope if scope is None else self._in(scope)
        if name is not None and not self.read_only:
            Writer(self._store).save_snapshots(name)
        try:
            pipeline.warm_up(self._store, name, self._rerank.default)
        except EmbedderError as error:
            if not self._store.embedder.may_degrade:
                raise
            self._store.embedder.outage.begin(error)

    def close(self) -> None:
        """Release the store. Closing twice is harmless."""
        self._store.close()

    def _findings(
        self, query: QueryLike, k: int, blend: ClassicBlend | None, options: SearchOptions
    ) -> Findings:
        return find(self._store, query, self._request(k, options), self._mask_secrets, blend)

    def _brief(
        self, turn: str, occasion: Occasion, session: str, scopes: Sequence[str], budget: int
    ) -> str:
        others = {"session": {"$ne": session}}
        request = self._request(MOST_HITS, {"scope": scopes, "where": others})
        return brief(self._store, turn, occasion, session, request, budget, self._mask_secrets)

    def _observation(
        self, messages: Sequence[Any], session: str, scope: str | None, fields: TurnFields
    ) -> Observation:
        name = self._in(scope)
        return Observation(self._store, name, messages, session, fields, self._mask_secrets)

    def _request(self, k: int, options: SearchOptions) -> Request:
        scopes = choose_scopes(options.get("scope"), self._scope)
        rerank = self._rerank.settle(options.get("rerank"))
        return read_request(k, options, scopes, self.timezone, rerank)


def store_of(retriever: Retriever) -> OpenStore:
    """The store under a Retriever, for import, export and the benchmark.

    They work on whole stores, below the calls on memories.
    """
    if not isinstance(retriever, Retriever):
        raise TypeError(f"This needs a Retriever, not {type(retriever).__name__}.")
    return retriever._store
