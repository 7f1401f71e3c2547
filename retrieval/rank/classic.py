"""The classic score of agent memories (Park et al., 2023): similarity, importance and recency."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from datetime import datetime

from retrieval.core.memory import Memory
from retrieval.core.results import Hit

TIME_CONSTANT_HOURS = 168.0


@dataclass(frozen=True, kw_only=True)
class ClassicBlend:
    """Weights of the cosine, the importance, and exp(-age in hours / `time_constant_hours`)."""

    similarity: float = 0.6
    importance: float = 0.2
    recency: float = 0.2
    time_constant_hours: float = TIME_CONSTANT_HOURS

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if not isinstance(value := getattr(self, name), int | float):
                raise TypeError(f"{name} must be a number, not {value!r}.")
            if not 0 <= value < math.inf or (name == "time_constant_hours" and not value):
                raise ValueError(f"{name} must be a positive number, not {value!r}.")


def importance_of(memory: Memory) -> float:
    return (memory.estimated_importance or 0) if memory.importance is None else memory.importance


def recency(then: datetime | None, now: datetime, hours: float = TIME_CONSTANT_HOURS) -> float:
    """0 for an unknown time, and no more for the future than for now."""
    return 0 if then is None else math.exp(-max((now - then).total_seconds(), 0) / 3600 / hours)


def rank_classically(nearest: Iterable[Hit], blend: ClassicBlend, now: datetime) -> list[Hit]:
    """From the hits of a dense search. Ties keep their order."""

    def scored(hit: Hit) -> Hit:
        freshness = recency(hit.memory.timestamp, now, blend.time_constant_hours)
        signals = {
            "similarity": blend.similarity * hit.score,
            "importance": blend.importance * importance_of(hit.memory),
            "recency": blend.recency * freshness,
        }
        return replace(hit, score=sum(signals.values()), signals=signals)

    return sorted(map(scored, nearest), key=lambda hit: -hit.score)
