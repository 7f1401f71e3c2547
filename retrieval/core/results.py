"""What a search returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from rerank import RerankReport
from retrieval.core.memory import Memory

POOL = 50
"""How many of the first stage's best candidates are its pool."""


@dataclass(frozen=True)
class Hit:
    """One memory that a search found.

    `score` is the first stage's, and compares only within one search. `relevance` is from 0 to 1
    and compares across searches. `rerank_score` is None unless the reranker scored the pool.
    `passage` is the part of `text` that matched, and `signals` what each signal added to `score`.
    """

    id: str
    text: str
    score: float
    relevance: float
    rerank_score: float | None
    passage: str
    memory: Memory
    signals: Mapping[str, float]

    if not TYPE_CHECKING:
        # Many callers never read these two, so a search leaves only their `_source`.
        def __getattr__(self, name: str) -> Any:
            if name not in ("memory", "signals"):
                raise AttributeError(f"'Hit' object has no attribute {name!r}")
            stored, scope, scored, position = self._source
            built = stored.to_memory(scope) if name == "memory" else scored.shares(position)
            return self.__dict__.setdefault(name, built)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hit, tuple(getattr(self, field.name) for field in fields(self))


class Results(Sequence[Hit]):
    """Hits in ranked order, with the `pool` of candidate ids and the reranker's report.

    `seconds` is the time that each stage took: "embed", "first_stage" and, if it ran, "rerank".
    `degraded` is None, unless the embedder failed and the search went on by keywords. It then
    gives the reason.
    """

    def __init__(
        self,
        hits: Sequence[Hit],
        pool: Sequence[str],
        rerank: RerankReport,
        seconds: Mapping[str, float] | None = None,
        degraded: str | None = None,
    ) -> None:
        self._hits = list(hits)
        self.pool = list(pool)
        self.rerank = rerank
        self.seconds = dict(seconds or {})
        self.degraded = degraded

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> list[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | list[Hit]:
        return self._hits[index]

    def __iter__(self) -> Iterator[Hit]:
        return iter(self._hits)

    def __len__(self) -> int:
        return len(self._hits)

    def __eq__(self, other: object) -> bool:
        """Equal to any results or list with the same hits."""
        return self._hits == list(other) if isinstance(other, Results | list) else NotImplemented

    def __repr__(self) -> str:
        return f"Results({self._hits!r}, rerank={self.rerank.status!r})"


class Remembered(NamedTuple):
    """What `remember` did. `related` has up to three hits that the text may repeat or replace."""

    id: str
    is_new: bool
    related: list[Hit]


class Finding(NamedTuple):
    """A memory that a prompt could show."""

    memory: Memory
    chance: float
    """That the turn needs it."""
    sentences: list[tuple[int, int, float]]
    """Where each starts and ends in the text, and the chance that it is one that matters."""
    question: int | None = None
    """The place among the findings of the turn without which this one makes no sense."""
    later: Sequence[int] = ()
    """The places of those that seem to have replaced it. The last is the current one."""


class Findings(NamedTuple):
    """All that one turn's prompt could hold."""

    pins: list[Finding]
    found: list[Finding]
    search: Results | None
    """How the search went, without its hits. None if the turn needed none."""


Neighbours = tuple[Memory | None, Memory | None]
"""The turns before and after a memory in its session."""

Hidden = Literal["superseded", "expired", "after_as_of"]
Outcome = Literal[
    "returned", "swapped_out", "ranked_low", "not_relevant", "missed_pool", "filtered", Hidden
]


@dataclass(frozen=True)
class Explanation:
    """Why a search did or did not return one memory.

    `rank` is its place in the results if it was returned, else among the first stage's
    candidates, from 1; None if it was not one. `score`, `relevance` and `signals` are what it
    got, or would have got. `reason` is for people, and its wording may change.
    """

    id: str
    outcome: Outcome
    reason: str
    rank: int | None
    score: float
    relevance: float
    signals: Mapping[str, float]

    def __str__(self) -> str:
        shares = sorted(self.signals.items(), key=lambda item: -abs(item[1]))
        lines = [f"  {value:+6.2f}  {name}" for name, value in shares if value]
        totals = f"score {self.score:.2f}, relevance {self.relevance:.2f}"
        return "\n".join([self.reason, totals, *lines])


def for_json(value: object) -> object:
    """The `default` of json.dumps, so that the command and the server write one shape."""
    if isinstance(value, Results):
        report = {"pool": value.pool, "rerank": value.rerank, "degraded": value.degraded}
        return {"hits": list(value), **report}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} is not JSON")
