"""What the inspector's page shows. Times are given in the store's zone, as filters read them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from heapq import merge
from itertools import groupby
from typing import Any, Literal

from pydantic import Field

from retrieval.agent import MemoryApi
from retrieval.api import MAX_PAGE
from retrieval.context.builder import build_context
from retrieval.core.instants import current_instant, parse_instant, to_datetime
from retrieval.core.memory import Memory
from retrieval.core.results import POOL, Hit
from retrieval.query.messages import newest_first, read_conversation
from retrieval.query.reader import Query, literal_query, read_query
from retrieval.rank.relevance import THRESHOLD
from retrieval.serve import bodies
from retrieval.text.terms import UNSPACED, terms

Json = dict[str, Any]
Source = Literal["turn", "earlier"] | None
"""Which message has a word, if any."""
_UNUSED_SCOPE = "memsift inspector"
"""Naming a scope that is in use would load its index for nothing."""
_UNDATED = datetime.min.replace(tzinfo=UTC)
_PUNCTUATION = r"\s!-\"$-*,-/:-@\[-`{-~¡«»¿।\u2010-\u205e\u3000-\u3004\u3008-\u303f\uff01-\uff0f"
# A script without spaces is indexed by its characters, so each of them is a word here.
_WORD = re.compile(rf"([{UNSPACED}]|\d+(?:,\d{{3}})+|[^{UNSPACED}{_PUNCTUATION}]+)")


class Listing(bodies.View):
    limit: int = Field(POOL, ge=0, le=MAX_PAGE)
    offset: int = Field(0, ge=0)


def describe_server(api: MemoryApi) -> Json:
    # A blank search finds nothing and runs no model, but its report tells the server's default.
    report = api.search("", scope=_UNUSED_SCOPE, mode="lexical").rerank
    return {
        "timezone": api.timezone.key,
        "reranks": report.status != "disabled",
        "threshold": THRESHOLD,
    }


def search(api: MemoryApi, body: bodies.Search) -> Json:
    """The hits that any caller would get, and after them the rest of the pool."""
    now = _now(api, body.now)
    options: Json = body.given() | {"now": to_datetime(now)}
    top = api.search(**options)
    options |= {"k": max(body.k, POOL), "rerank": False}
    pool = api.search(**options)
    returned, unreranked = set(map(_key, top)), set(map(_key, pool[: body.k]))
    query = _read_keywords(api, body, now)

    def is_asked_for(name: str) -> bool:
        return not set(terms(name)).isdisjoint(query.terms)

    def row(hit: Hit) -> Json:
        is_swapped = (_key(hit) in returned) != (_key(hit) in unreranked)
        # The report's scores are by id, which may repeat in another scope.
        reported = top.rerank.scores.get(hit.id) if len(body.scopes()) == 1 else None
        return {
            "memory": _in_zone(api, hit.memory),
            "pieces": split_at_matches(hit.passage, query),
            "speaker_matches": is_asked_for(hit.memory.speaker or ""),
            "matched_tags": [*filter(is_asked_for, hit.memory.tags)],
            "score": hit.score,
            "relevance": hit.relevance,
            "signals": dict(hit.signals),
            "rerank_score": reported if hit.rerank_score is None else hit.rerank_score,
            "swap": ("added" if _key(hit) in returned else "removed") if is_swapped else None,
        }

    return {
        "hits": [row(hit) for hit in top],
        "rest": [row(hit) for hit in pool if _key(hit) not in returned],
        "rerank": top.rerank,
        "degraded": top.degraded,
        "clock": datetime.now(api.timezone),
        "roles": _roles(body.query),
        "empty_time": _empty_time(api, body, query),
    }


def split_at_matches(text: str, query: Query) -> list[tuple[str, Source]]:
    """The whole text in pieces, each with the message whose keywords it matches.

    Words are compared as the index compares them, so "moved" matches "moving".
    """
    turn, earlier = set(query.terms), set(query.earlier_terms)

    def source(piece: str) -> Source:
        own = set(terms(piece))
        return "turn" if own & turn else "earlier" if own & earlier else None

    pieces = filter(None, _WORD.split(text))
    return [("".join(run), found) for found, run in groupby(pieces, source)]


def context(api: MemoryApi, body: bodies.Context) -> Json:
    text, _, found = build_context(api, body.query, body.budget, len, body.options())
    degraded = None if found is None else found.degraded
    return {"text": text, "degraded": degraded, "roles": _roles(body.query)}


def _roles(query: object) -> Sequence[str]:
    """Of the messages that were understood, oldest first."""
    return [] if isinstance(query, str) else [one.role for one in newest_first(query)][::-1]


def _empty_time(api: MemoryApi, body: bodies.Search, query: Query) -> list[datetime] | None:
    """The first and last moment of the time that the query names, if no memory is dated in it."""
    if not query.periods:
        return None
    spans = [[to_datetime(at, api.timezone) for at in (a, b - 1)] for a, b in query.periods]
    inside = {"$or": [{"timestamp": {"$gte": first, "$lte": last}} for first, last in spans]}
    where = {"$and": [inside, body.where]} if body.where else inside
    is_empty = not any(api.count(where, scope=scope) for scope in body.scopes())
    return [min(spans)[0], max(spans)[1]] if is_empty else None


def list_newest(api: MemoryApi, body: Listing) -> Json:
    """One page of the memories of several scopes, hidden ones too."""
    scopes = body.scopes()
    # With several scopes, any of them may hold all that comes before the page.
    skipped = body.offset if len(scopes) == 1 else 0
    start = body.offset - skipped
    listings = (
        api.memories(body.where, start + body.limit, skipped, scope=scope, newest_first=True)
        for scope in scopes
    )
    newest = list(merge(*listings, key=lambda one: one.timestamp or _UNDATED, reverse=True))
    return {
        "rows": _rows(api, newest[start : start + body.limit], _now(api, body.now)),
        "passing": sum(api.count(body.where, scope=scope) for scope in scopes),
        "stored": sum(api.count(scope=scope) for scope in scopes),
        "clock": datetime.now(api.timezone),
    }


def history(api: MemoryApi, body: bodies.ById) -> Json:
    rows = _rows(api, api.history(body.id, scope=body.scope), current_instant())
    return {"rows": rows, "clock": datetime.now(api.timezone)}


def _rows(api: MemoryApi, memories: Sequence[Memory], now: int) -> list[Json]:
    """Each memory, with what hides it from a search at `now`."""
    visible: set[tuple[str | None, str | None]] = set()
    successors: dict[tuple[str | None, str | None], str | None] = {}
    for scope in {one.scope for one in memories}:
        ids = [one.id or "" for one in memories if one.scope == scope]
        visible |= {(scope, one.id) for one in api.visible(ids, scope=scope)}
        for later in api.memories({"supersedes": {"$in": ids}}, scope=scope):
            successors[scope, later.supersedes] = later.id

    def row(memory: Memory) -> Json:
        key = memory.scope, memory.id
        # A memory stays superseded after its successor has been deleted.
        is_orphan = key not in visible and not _has_expired(memory, current_instant())
        return {
            "memory": _in_zone(api, memory),
            "superseded": key in successors or is_orphan,
            "successor": successors.get(key),
            "expired": _has_expired(memory, now),
        }

    return [row(memory) for memory in memories]


def _read_keywords(api: MemoryApi, body: bodies.Search, now: int) -> Query:
    conversation = read_conversation(body.query)
    if body.mode == "memory":
        return read_query(conversation, [], now, api.timezone)
    return literal_query("" if body.mode == "dense" else conversation.turn)


def _has_expired(memory: Memory, now: int) -> bool:
    return memory.expires_at is not None and memory.expires_at <= to_datetime(now)


def _in_zone(api: MemoryApi, memory: Memory) -> Memory:
    return replace(
        memory,
        timestamp=memory.timestamp and memory.timestamp.astimezone(api.timezone),
        expires_at=memory.expires_at and memory.expires_at.astimezone(api.timezone),
    )


def _key(hit: Hit) -> tuple[str | None, str]:
    return hit.memory.scope, hit.id


def _now(api: MemoryApi, given: object) -> int:
    return current_instant() if given is None else parse_instant(given, api.timezone, "now")
