"""The checked options of a search."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from rerank import RerankSettings
from retrieval.instants import TimeLike, current_instant, find_zone, parse_instant, parse_period
from retrieval.validation import check_count, check_fraction, suggest
from retrieval.where import Condition, parse_where

Mode = Literal["memory", "rrf", "dense", "lexical"]
MODES: tuple[Mode, ...] = get_args(Mode)
MAX_K = 10_000
MAX_QUERY_CHARACTERS = 200_000


class SearchOptions(TypedDict, total=False):
    scope: str | None
    where: Mapping[str, Any] | None
    now: TimeLike | None
    as_of: TimeLike | None
    timezone: str | None
    min_relevance: float | None
    mode: Mode
    exact: bool
    rerank: bool | RerankSettings | None


class Request(NamedTuple):
    scope: str
    k: int
    where: Condition | None
    now: int
    as_of: int | None
    zone: tzinfo
    min_relevance: float | None
    mode: Mode
    exact: bool
    rerank: RerankSettings | None


def read_request(
    k: object, options: SearchOptions, scope: str, zone: tzinfo, rerank: RerankSettings | None
) -> Request:
    """`scope` and `rerank` are already settled. `zone` applies unless the options name one."""
    if unknown := options.keys() - SearchOptions.__optional_keys__:
        name = min(unknown)
        raise TypeError(
            f"search has no option {name!r}. {suggest(name, SearchOptions.__annotations__)}"
        )
    if (count := check_count(k, "k", 1)) > MAX_K:
        raise ValueError(
            f"k is {count:,}; the limit is {MAX_K:,}. To list memories, use memories()."
        )
    if (mode := options.get("mode", "memory")) not in MODES:
        raise ValueError(f"mode {mode!r} is unknown. {suggest(mode, MODES)}")
    if (name_of_zone := options.get("timezone")) is not None:
        zone = find_zone(name_of_zone)
    # A date means its whole day, so what happened on it is not yet "later".
    as_of = (
        None if (given := options.get("as_of")) is None else parse_period(given, zone, "as_of")[1]
    )
    if (given := options.get("now")) is not None:
        now = parse_instant(given, zone, "now")
    else:
        now = current_instant() if as_of is None else as_of
    least = options.get("min_relevance")
    return Request(
        scope,
        count,
        parse_where(options.get("where"), zone),
        now,
        as_of,
        zone,
        None if least is None else check_fraction(least, "min_relevance"),
        mode,
        bool(options.get("exact")),
        rerank,
    )
