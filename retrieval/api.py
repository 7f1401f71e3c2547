"""What every caller agrees on: the calls on memories, and the options of a search."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict, Unpack, cast, get_args, runtime_checkable
from zoneinfo import ZoneInfo

from rerank import RerankSettings
from retrieval.instants import TimeLike
from retrieval.memory import Memory
from retrieval.query.messages import QueryLike
from retrieval.rank.classic import ClassicBlend
from retrieval.results import Explanation, Findings, Neighbours, Remembered, Results
from retrieval.validation import check_name, suggest

Mode = Literal["memory", "rrf", "dense", "lexical"]
MODES: tuple[Mode, ...] = get_args(Mode)
MAX_SCOPES = 100
MAX_PAGE = 1000
"""How many memories one HTTP request lists."""
MAX_QUERIES = 100
"""How many searches one HTTP request runs."""
Item = str | Mapping[str, Any] | Memory
Where = Mapping[str, Any] | None


class ViewOptions(TypedDict, total=False):
    """The options of a search that say which memories it may see."""

    scope: str | Sequence[str] | None
    where: Where
    now: TimeLike | None
    as_of: TimeLike | None
    timezone: str | None


class SearchOptions(ViewOptions, total=False):
    """A test holds `Retriever.search`, the HTTP body and the command's flags equal to this."""

    min_relevance: float | None
    mode: Mode
    exact: bool
    rerank: bool | RerankSettings | None


class TurnFields(TypedDict, total=False):
    """What `observe` can say about the turns that it stores."""

    timestamp: TimeLike | None
    metadata: Mapping[str, Any] | None
    tags: str | Iterable[str] | None
    expires_at: TimeLike | None


@runtime_checkable
class MemoryApi(Protocol):
    """All that a caller may do with memories. `Retriever` implements and documents each call.

    The agent layer, the servers and the integrations use nothing else, so another implementation
    can stand in for a Retriever.
    """

    @property
    def scope(self) -> str | None: ...
    @property
    def timezone(self) -> ZoneInfo: ...
    @property
    def read_only(self) -> bool: ...
    @property
    def mask_secrets(self) -> bool: ...

    def add(self, text: str, *, scope: str | None = None, **fields: Any) -> str: ...
    def add_many(self, items: Iterable[Item], *, scope: str | None = None) -> list[str]: ...
    def update(self, id: str, *, scope: str | None = None, **fields: Any) -> Memory: ...
    def record_access(self, ids: str | Iterable[str], *, scope: str | None = None) -> None: ...
    def delete(
        self,
        ids: str | Iterable[str],
        *,
        scope: str | None = None,
        exchange: bool = False,
        keep_derived: bool = False,
    ) -> int: ...
    def delete_where(
        self,
        where: Where,
        *,
        scope: str | None = None,
        exchange: bool = False,
        keep_derived: bool = False,
    ) -> int: ...
    def erase(self, scope: str) -> int: ...
    def remember(self, text: str, *, scope: str | None = None, **fields: Any) -> Remembered: ...
    def observe(
        self,
        messages: Sequence[Any],
        *,
        session: str,
        scope: str | None = None,
        facts: Iterable[Item] = (),
        **fields: Unpack[TurnFields],
    ) -> list[str]: ...
    def new_turns(
        self,
        messages: Sequence[Any],
        *,
        session: str,
        scope: str | None = None,
        **fields: Unpack[TurnFields],
    ) -> list[Memory]: ...

    def get(self, id: str, *, scope: str | None = None) -> Memory | None: ...
    def visible(self, ids: str | Iterable[str], *, scope: str | None = None) -> list[Memory]: ...
    def history(self, id: str, *, scope: str | None = None) -> list[Memory]: ...
    def exchanges(self, ids: str | Iterable[str], *, scope: str | None = None) -> list[Memory]: ...
    def count(self, where: Where = None, *, scope: str | None = None) -> int: ...
    def scopes(self, *, prefix: str = "") -> list[str]: ...
    def pins(self, **options: Unpack[ViewOptions]) -> list[Memory]: ...
    def neighbours(
        self, ids: str | Iterable[str], **options: Unpack[ViewOptions]
    ) -> dict[str, Neighbours]: ...
    def memories(
        self,
        where: Where = None,
        limit: int | None = None,
        offset: int = 0,
        *,
        scope: str | None = None,
        newest_first: bool = False,
    ) -> list[Memory]: ...

    def search(
        self, query: QueryLike, k: int = 10, **options: Unpack[SearchOptions]
    ) -> Results: ...
    def search_many(
        self, queries: Iterable[QueryLike], k: int = 10, **options: Unpack[SearchOptions]
    ) -> list[Results]: ...
    def explain(
        self, query: QueryLike, id: str, k: int = 10, **options: Unpack[SearchOptions]
    ) -> Explanation: ...
    def context(
        self,
        query: QueryLike,
        budget: int = 2000,
        measure: Callable[[str], int] = len,
        **options: Unpack[SearchOptions],
    ) -> str: ...
    def related(self, id: str, k: int = 5, **options: Unpack[SearchOptions]) -> Results: ...
    def clusters(
        self, *, exclude: Iterable[str] = (), scope: str | None = None
    ) -> list[list[Memory]]: ...

    def warmup(self, *, scope: str | None = None) -> None: ...
    def close(self) -> None: ...

    def _findings(
        self, query: QueryLike, k: int, blend: ClassicBlend | None, options: SearchOptions
    ) -> Findings:
        """What `build_context` lays out. It is no part of the public API, and may change."""


def check_options(options: Mapping[str, object], known: type, call: str) -> None:
    """Refuses a name that the TypedDict `known` does not have."""
    if unknown := options.keys() - known.__annotations__:
        name = min(unknown)
        raise TypeError(f"{call} has no option {name!r}. {suggest(name, known.__annotations__)}")


def check_view(options: ViewOptions, call: str) -> SearchOptions:
    """Refuses the options that only a ranking could honour."""
    check_options(options, ViewOptions, call)
    return cast(SearchOptions, options)


def pages(
    read: Callable[[int, int], list[Memory]],
    count: Callable[[], int],
    size: int = MAX_PAGE,
    offset: int = 0,
    limit: int | None = None,
) -> Iterator[list[Memory]]:
    """A listing in parts, from `read(limit, offset)`.

    A damaged memory leaves its page short, so only `count` can tell that a short page is the last.
    """
    end = math.inf if limit is None else offset + limit
    while True:
        step = int(min(size, end - offset))
        yield (page := read(step, offset))
        offset += step
        if offset >= end or (len(page) < step and offset >= count()):
            return


def choose_scope(named: str | None, default: str | None) -> str:
    """The scope that a call names, or else the Retriever's own."""
    if named is not None:
        return check_name(named, "scope")
    if default is None:
        raise ValueError("This Retriever was made with scope=None, so every call needs scope=.")
    return default


def choose_scopes(named: str | Sequence[str] | None, default: str | None) -> tuple[str, ...]:
    """The scopes that a search names, without repeats, or else the Retriever's own."""
    if not isinstance(named, list | tuple):
        return (choose_scope(cast(str | None, named), default),)
    if not 0 < len(named) <= MAX_SCOPES:
        raise ValueError(f"scope lists {len(named):,} scopes; give from 1 to {MAX_SCOPES}.")
    return tuple(dict.fromkeys(check_name(one, "a name in scope") for one in named))
