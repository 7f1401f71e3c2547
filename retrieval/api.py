"""What every caller agrees on: the options of the calls on memories, and how they are read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, cast, get_args
from zoneinfo import ZoneInfo

from rerank import RerankSettings
from retrieval.core.instants import TimeLike
from retrieval.core.memory import Memory
from retrieval.core.results import Findings
from retrieval.core.validation import check_name, suggest
from retrieval.query.messages import QueryLike
from retrieval.rank.classic import ClassicBlend

Mode = Literal["memory", "rrf", "dense", "lexical"]
MODES: tuple[Mode, ...] = get_args(Mode)
OnError = Literal["raise", "keywords"]
Occasion = Literal["turn", "start", "resume", "compact"]
"""Why a coding agent's hook asks for a prompt."""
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


class Handle(ABC):
    """What a Retriever and a client have in common, besides the calls that both offer."""

    _scope: str | None
    _zone: ZoneInfo
    _read_only: bool
    _mask_secrets: bool

    @property
    def scope(self) -> str | None:
        """The scope of calls that name none."""
        return self._scope

    @property
    def timezone(self) -> ZoneInfo:
        """The zone of naive times and of "yesterday"."""
        return self._zone

    @property
    def read_only(self) -> bool:
        """Whether every write is refused."""
        return self._read_only

    @property
    def mask_secrets(self) -> bool:
        """Whether credentials in turns are replaced with "[secret]"."""
        return self._mask_secrets

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _findings(
        self, query: QueryLike, k: int, blend: ClassicBlend | None, options: SearchOptions
    ) -> Findings:
        """What `build_context` lays out."""

    @abstractmethod
    def _brief(
        self, turn: str, occasion: Occasion, session: str, scopes: Sequence[str], budget: int
    ) -> str:
        """A prompt without the session's own turns, and without what it has been given before."""

    def _in(self, scope: str | None) -> str:
        return choose_scope(scope, self._scope)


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
