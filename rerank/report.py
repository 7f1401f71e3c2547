"""What the reranker did in one search."""

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["disabled", "kept", "swapped", "reordered", "fallback"]


@dataclass(frozen=True)
class RerankReport:
    """`added` and `removed` are the ids that entered and left the top k.

    `scores` maps each id in the pool to a score from 0 to 1, and is empty if no model ran.
    `reason` says why after a fallback, and when there was no challenger.
    """

    status: Status = "disabled"
    reason: str | None = None
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    latency_ms: float = 0.0
