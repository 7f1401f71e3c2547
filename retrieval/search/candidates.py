"""All that a search has read. Nothing in it changes, and nothing in it needs the store."""

from collections.abc import Sequence
from typing import NamedTuple

from rerank.inputs import Asked, Candidate
from retrieval.arrays import Array
from retrieval.memory import Stored, with_fields
from retrieval.results import Hit


class Trace(NamedTuple):
    """What the first stage made of the one memory that `explain` asks about."""

    scope: str
    stored: Stored
    passes_filter: bool
    rank: int | None
    """Its place among all that were scored, from 1. None if no index proposed it."""
    score: float
    relevance: float
    signals: dict[str, float]


class Candidates(NamedTuple):
    """The best memories in the first stage's order. A *place* is a position in it, from 0.

    From `memories` on, the fields cover the top k, or the rescored pool if there is a rescorer.
    """

    turn: str
    """The query's text, or the point of a long one."""
    earlier: Sequence[str]
    """The messages before the turn that the ranking read, newest first."""
    pool: list[str]
    """The ids of the best 50."""
    rescored_pool: list[str]
    """The ids that a rescorer is offered. Its settings may ask for more or fewer than 50."""
    memories: list[Stored]
    scopes: list[str]
    passages: list[str]
    """The part of each memory that matches best."""
    previous_turns: list[str | None]
    """The text of the turn before each. It is read only for a rescorer."""
    scores: list[float]
    relevance: list[float]
    signal_names: list[str]
    signals: Array
    """A row for each memory: what each signal added to its score."""
    embedding_seconds: float
    degraded: str | None
    trace: Trace | None

    def for_reranker(self, mode: str) -> tuple[Asked, list[Candidate]]:
        records = (one.record for one in self.memories)
        rows = zip(records, self.scores, self.passages, self.previous_turns, strict=True)
        return Asked(self.turn, self.earlier, mode), [
            Candidate(one.id, one.text, score, passage, one.speaker, previous, one.timestamp)
            for one, score, passage, previous in rows
        ]

    def hits(self, places: Sequence[int], rerank_scores: Sequence[float]) -> list[Hit]:
        hits = []
        for place, shares in zip(places, self.signals.take(places, axis=0).tolist(), strict=True):
            stored = self.memories[place]
            fields = {
                "id": stored.record.id,
                "text": stored.record.text,
                "score": self.scores[place],
                "relevance": self.relevance[place],
                "rerank_score": rerank_scores[place] if rerank_scores else None,
                "passage": self.passages[place],
                "memory": stored.to_memory(self.scopes[place]),
                "signals": dict(zip(self.signal_names, shares, strict=True)),
            }
            hits.append(with_fields(Hit, fields))
        return hits
