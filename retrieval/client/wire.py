"""Arguments as the HTTP API takes them, and its answers as the library's own objects.

Arguments are checked here by the code that the Retriever uses, so that the errors are the same.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from datetime import datetime, tzinfo
from typing import Any, TypeVar

from rerank import RerankReport, RerankSettings
from retrieval.api import Item, SearchOptions, TurnFields, check_options, choose_scopes
from retrieval.core.instants import to_datetime
from retrieval.core.memory import Memory
from retrieval.core.results import Finding, Findings, Hit, Results
from retrieval.core.validation import check_fields, check_flag, check_name, item_fields
from retrieval.query.messages import QueryLike, read_conversation, recent_messages
from retrieval.search.request import RerankChoice, read_request
from retrieval.write.entries import read_items
from retrieval.write.transcripts import read_transcript

T = TypeVar("T")
Json = dict[str, Any]
_TIMES = ("timestamp", "expires_at", "last_accessed")


def send_fields(given: Mapping[str, Any], zone: tzinfo) -> Json:
    """None is sent as it is, because each call has its own meaning for it."""
    checked = check_fields(given, zone).items()
    return {name: None if given[name] is None else _sent(name, value) for name, value in checked}


def send_items(
    items: Iterable[Item], scope: str | None, default: str | None, zone: tzinfo
) -> list[Json]:
    """Only the fields that the caller gave. An id, a time or a pin is otherwise the server's."""
    # They are read twice. What is no list of items is left for `read_items` to refuse.
    is_list = isinstance(items, Iterable) and not isinstance(items, str | bytes | Mapping)
    items = list(items) if is_list else items
    return [
        {
            name: None if value is None else _sent(name, getattr(entry.record, name))
            for name, value in item_fields(item).items()
            if name != "scope"
        }
        | {"scope": entry.scope}
        for entry, item in zip(read_items(items, scope, default, zone, None), items, strict=True)
    ]


def send_flags(**flags: bool) -> Json:
    """One that is off is left out, so that a server of an earlier release takes the rest."""
    return {name: True for name, value in flags.items() if check_flag(value, name)}


def _sent(name: str, value: Any) -> Any:
    if value is not None and name in ("timestamp", "expires_at"):
        return to_datetime(value).isoformat()
    return json.loads(value) if value and name in ("metadata", "derived_from", "tags") else value


def send_query(query: QueryLike) -> str | list[Json]:
    """Only the messages that a search reads."""
    read_conversation(query)
    if isinstance(query, str):
        return query
    return [{"role": role, "content": text} for role, text in reversed(recent_messages(query))]


def send_transcript(messages: Any, session: str, given: TurnFields, zone: tzinfo) -> Json:
    """Only what was said, so private text never leaves this process."""
    check_options(given, TurnFields, "observe")
    session = check_name(session, "session")
    turns = [
        {"role": one.role, "content": one.text}
        | ({"id": one.id} if one.id else {})
        | ({} if (time := one.time(zone)) is None else {"timestamp": _sent("timestamp", time)})
        for one in read_transcript(messages)
    ]
    return {"messages": turns, "session": session} | send_fields(given, zone)


def send_options(k: int | None, options: SearchOptions, scope: str | None, zone: tzinfo) -> Json:
    scopes, rerank = choose_scopes(options.get("scope"), scope), options.get("rerank")
    if isinstance(rerank, RerankSettings):
        raise TypeError("A server has its own reranker's settings. Give rerank=True or False.")
    if not isinstance(rerank, bool | None):
        RerankChoice(rerank)  # It raises the Retriever's error.
    request = read_request(1 if k is None else k, options, scopes, zone, None)
    checked = {
        "where": options.get("where"),
        "now": to_datetime(request.now),
        "as_of": None if request.as_of is None else to_datetime(request.as_of),
        "timezone": str(request.zone),
        "min_relevance": request.min_relevance,
        "mode": request.mode,
        "exact": request.exact,
        "rerank": rerank,
    }
    given = {name: value for name, value in checked.items() if options.get(name) is not None}
    return given | {"scope": scopes} | ({} if k is None else {"k": request.k})


def read_as(kind: type[T], answer: Json, **changes: Any) -> T:
    """A later release's server may send more fields, which are left out."""
    known = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in answer.items() if name in known} | changes)


def read_memory(answer: Json) -> Memory:
    times = {name: answer[name] and datetime.fromisoformat(answer[name]) for name in _TIMES}
    lists = {name: tuple(answer[name]) for name in ("derived_from", "tags")}
    return read_as(Memory, answer, **times, **lists)


def read_memories(answer: Json) -> list[Memory]:
    return [read_memory(one) for one in answer["memories"]]


def read_hit(answer: Json) -> Hit:
    return read_as(Hit, answer, memory=read_memory(answer["memory"]))


def read_results(answer: Json) -> Results:
    hits = [read_hit(one) for one in answer["hits"]]
    report = read_as(RerankReport, answer["rerank"])
    return Results(hits, answer["pool"], report, degraded=answer.get("degraded"))


def read_findings(answer: Json) -> Findings:
    pins, found = (
        [
            Finding(read_memory(memory), chance, [*map(tuple, sentences)], *rest)
            for memory, chance, sentences, *rest in answer[name]
        ]
        for name in ("pins", "found")
    )
    return Findings(pins, found, answer["search"] and read_results(answer["search"]))
