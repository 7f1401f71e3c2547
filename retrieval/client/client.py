"""`connect`, and the client that it returns."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Unpack, cast

from retrieval.api import (
    MAX_QUERIES,
    Handle,
    Item,
    Occasion,
    SearchOptions,
    TurnFields,
    ViewOptions,
    Where,
    check_view,
    pages,
)
from retrieval.client import wire
from retrieval.context.builder import build_context
from retrieval.core.instants import find_zone
from retrieval.core.memory import Memory
from retrieval.core.results import Explanation, Findings, Neighbours, Remembered, Results
from retrieval.core.validation import (
    MAX_NAME_CHARACTERS,
    check_count,
    check_ids,
    check_name,
    check_text,
)
from retrieval.core.where import parse_restriction, parse_where
from retrieval.errors import StoreError, UnknownMemoryError
from retrieval.query.messages import QueryLike, as_turn
from retrieval.rank.classic import ClassicBlend


def connect(
    url: str, token: str | None = None, *, scope: str | None = "default", timeout: float = 150.0
) -> "Client":
    """A client of `memsift serve`, with the Retriever's calls on memories, results and errors.

    scope: the tenant of calls that name none. With None, every call must name one.
    timeout: how many seconds the server may stay silent. The default is longer than a write may
        wait there for its turn.

    A server that cannot be reached, or refuses the token, raises StoreError. So does a write whose
    answer is lost; it is never sent again.
    """
    return Client(url, token, scope, timeout)


class Client(Handle):
    """`Retriever` documents each call. Safe to share between threads."""

    def __init__(self, url: str, token: str | None, scope: str | None, timeout: float) -> None:
        # Importing httpx takes a while, and most programs never connect.
        from retrieval.client.connection import Connection

        self._scope = None if scope is None else check_name(scope, "scope")
        self._server = Connection(url, token, timeout)
        try:
            settings = self._server.read("settings")
            if not settings.keys() >= {"timezone", "read_only"}:
                raise StoreError(f"{self._server.label} is not `memsift serve`.")
            self._zone = find_zone(settings["timezone"])
            self._read_only = bool(settings["read_only"])
            self._mask_secrets = bool(settings.get("mask_secrets", True))
        except BaseException:
            self.close()
            raise

    def add(self, text: str, *, scope: str | None = None, **fields: Any) -> str:
        name, memory = self._in(scope), wire.send_fields(fields | {"text": text}, self._zone)
        return str(self._write("add", name, memories=[memory])["ids"][0])

    def add_many(self, items: Iterable[Item], *, scope: str | None = None) -> list[str]:
        called = None if scope is None else self._in(scope)
        memories = wire.send_items(items, called, self._scope, self._zone)
        return list(self._server.write("add", {"memories": memories})["ids"]) if memories else []

    def remember(self, text: str, *, scope: str | None = None, **fields: Any) -> Remembered:
        name, memory = self._in(scope), wire.send_fields(fields | {"text": text}, self._zone)
        if fields.get("timestamp") is not None:
            # A date stands for its whole day here, so it is sent as it was given.
            memory["timestamp"] = fields["timestamp"]
        answer = self._write("remember", name, **memory)
        related = [wire.read_hit(one) for one in answer["related"]]
        return Remembered(answer["id"], answer["is_new"], related)

    def observe(
        self,
        messages: Sequence[Any],
        *,
        session: str,
        scope: str | None = None,
        facts: Iterable[Item] = (),
        **fields: Unpack[TurnFields],
    ) -> list[str]:
        name, body = self._in(scope), wire.send_transcript(messages, session, fields, self._zone)
        drawn = wire.send_items(facts, name, None, self._zone)
        return list(self._write("observe", name, **body, facts=drawn)["ids"])

    def new_turns(
        self,
        messages: Sequence[Any],
        *,
        session: str,
        scope: str | None = None,
        **fields: Unpack[TurnFields],
    ) -> list[Memory]:
        name, body = self._in(scope), wire.send_transcript(messages, session, fields, self._zone)
        return wire.read_memories(self._read("new_turns", name, **body))

    def update(self, id: str, *, scope: str | None = None, **fields: Any) -> Memory:
        name, changes = self._in(scope), wire.send_fields(fields, self._zone)
        return wire.read_memory(self._write("update", name, id=check_name(id, "id"), **changes))

    def record_access(self, ids: str | Iterable[str], *, scope: str | None = None) -> None:
        self._write("record_access", scope, ids=check_ids(ids, "ids"))

    def delete(
        self,
        ids: str | Iterable[str],
        *,
        scope: str | None = None,
        exchange: bool = False,
        keep_derived: bool = False,
    ) -> int:
        flags = wire.send_flags(exchange=exchange, keep_derived=keep_derived)
        return int(self._write("delete", scope, ids=check_ids(ids, "ids"), **flags)["count"])

    def delete_where(
        self,
        where: Where,
        *,
        scope: str | None = None,
        exchange: bool = False,
        keep_derived: bool = False,
    ) -> int:
        parse_restriction(where, self._zone)
        flags = wire.send_flags(exchange=exchange, keep_derived=keep_derived)
        return int(self._write("delete_where", scope, where=where, **flags)["count"])

    def erase(self, scope: str) -> int:
        return int(self._write("erase", check_name(scope, "scope"))["count"])

    def get(self, id: str, *, scope: str | None = None) -> Memory | None:
        try:
            return wire.read_memory(self._read("get", scope, id=check_name(id, "id")))
        except UnknownMemoryError:
            return None

    def visible(self, ids: str | Iterable[str], *, scope: str | None = None) -> list[Memory]:
        return wire.read_memories(self._read("visible", scope, ids=check_ids(ids, "ids")))

    def history(self, id: str, *, scope: str | None = None) -> list[Memory]:
        return wire.read_memories(self._read("history", scope, id=check_name(id, "id")))

    def exchanges(self, ids: str | Iterable[str], *, scope: str | None = None) -> list[Memory]:
        return wire.read_memories(self._read("exchanges", scope, ids=check_ids(ids, "ids")))

    def count(self, where: Where = None, *, scope: str | None = None) -> int:
        parse_where(where, self._zone)
        return int(self._read("count", scope, where=where)["count"])

    def scopes(self, *, prefix: str = "") -> list[str]:
        prefix = check_text(prefix, "prefix", MAX_NAME_CHARACTERS)
        return list(self._server.read("scopes", prefix=prefix)["scopes"])

    def memories(
        self,
        where: Where = None,
        limit: int | None = None,
        offset: int = 0,
        *,
        scope: str | None = None,
        newest_first: bool = False,
    ) -> list[Memory]:
        """More than a page takes several requests, and a write may come between two of them."""
        limit = None if limit is None else check_count(limit, "limit", 0)
        offset = check_count(offset, "offset", 0)
        parse_where(where, self._zone)
        listing = {"where": where, "order": "newest" if newest_first else "insertion"}

        def read(size: int, at: int) -> list[Memory]:
            page = self._read("memories", scope, limit=size, offset=at, **listing)
            return wire.read_memories(page)

        found = pages(read, lambda: self.count(where, scope=scope), offset=offset, limit=limit)
        return [memory for page in found for memory in page]

    def pins(self, **options: Unpack[ViewOptions]) -> list[Memory]:
        body = self._options(None, check_view(options, "pins"))
        return wire.read_memories(self._server.read("pins", body))

    def neighbours(
        self, ids: str | Iterable[str], **options: Unpack[ViewOptions]
    ) -> dict[str, Neighbours]:
        body = self._options(None, check_view(options, "neighbours"))
        body |= {"scope": self._in(cast(str, options.get("scope"))), "ids": check_ids(ids, "ids")}
        return {
            name: (before and wire.read_memory(before), after and wire.read_memory(after))
            for name, (before, after) in self._server.read("neighbours", body)["neighbours"].items()
        }

    def search(self, query: QueryLike, k: int = 10, **options: Unpack[SearchOptions]) -> Results:
        return wire.read_results(self._server.read("search", self._asking(query, k, options)))

    def search_many(
        self, queries: Iterable[QueryLike], k: int = 10, **options: Unpack[SearchOptions]
    ) -> list[Results]:
        body = self._ranked(k, options)
        if isinstance(queries, str | bytes):
            raise TypeError("queries must be a list of queries. For one query, use search().")
        sent = [wire.send_query(query) for query in queries]
        if len(sent) > MAX_QUERIES and body.keys().isdisjoint({"now", "as_of"}):
            body["now"] = datetime.now(UTC)
        batches = (sent[at : at + MAX_QUERIES] for at in range(0, len(sent), MAX_QUERIES))
        answers = (self._server.read("search_many", body | {"queries": one}) for one in batches)
        return [wire.read_results(one) for answer in answers for one in answer["results"]]

    def explain(
        self, query: QueryLike, id: str, k: int = 10, **options: Unpack[SearchOptions]
    ) -> Explanation:
        body = {"id": check_name(id, "id")} | self._asking(query, k, options)
        return wire.read_as(Explanation, self._server.read("explain", body))

    def context(
        self,
        query: QueryLike,
        budget: int = 2000,
        measure: Callable[[str], int] = len,
        **options: Unpack[SearchOptions],
    ) -> str:
        if measure is not len:
            # A function cannot be sent, so the lines are chosen here.
            return build_context(self, query, budget, measure, options).text
        body = {"budget": check_count(budget, "budget", 0), **self._options(None, options)}
        body["query"] = wire.send_query(as_turn(query))
        return str(self._server.read("context", body)["text"])

    def related(self, id: str, k: int = 5, **options: Unpack[SearchOptions]) -> Results:
        body = self._ranked(k, options) | {"id": check_name(id, "id")}
        return wire.read_results(self._server.read("related", body))

    def clusters(
        self, *, exclude: Iterable[str] = (), scope: str | None = None
    ) -> list[list[Memory]]:
        answer = self._read("clusters", scope, exclude=check_ids(exclude, "exclude"))
        return [[wire.read_memory(one) for one in cluster] for cluster in answer["clusters"]]

    def warmup(self, *, scope: str | None = None) -> None:
        """The server loads its models as it starts, and a scope's indexes at a search."""
        if scope is not None or self._scope is not None:
            self.search("warm up", 1, scope=self._in(scope))

    def close(self) -> None:
        self._server.close()

    def _findings(
        self, query: QueryLike, k: int, blend: ClassicBlend | None, options: SearchOptions
    ) -> Findings:
        body = self._asking(query, k, options) | {"blend": blend and vars(blend)}
        return wire.read_findings(self._server.read("findings", body))

    def _brief(
        self, turn: str, occasion: Occasion, session: str, scopes: Sequence[str], budget: int
    ) -> str:
        body = {"turn": turn, "occasion": occasion, "session": session, "budget": budget}
        return str(self._server.write("brief", body | {"scope": scopes})["text"])

    def _options(self, k: int | None, options: SearchOptions) -> wire.Json:
        return wire.send_options(k, options, self._scope, self._zone)

    def _ranked(self, k: int, options: SearchOptions) -> wire.Json:
        return self._options(check_count(k, "k", 1), options)

    def _asking(self, query: QueryLike, k: int, options: SearchOptions) -> wire.Json:
        return self._ranked(k, options) | {"query": wire.send_query(query)}

    def _read(self, route: str, scope: str | None, /, **body: Any) -> Any:
        return self._server.read(route, body | {"scope": self._in(scope)})

    def _write(self, route: str, scope: str | None, /, **body: Any) -> Any:
        return self._server.write(route, body | {"scope": self._in(scope)})
