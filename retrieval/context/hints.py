"""The memories that a new one may repeat or replace."""

from collections.abc import Callable, Sequence

from retrieval.context import thresholds
from retrieval.core.results import Hit
from retrieval.errors import UnknownMemoryError

_HINTS = 3
_CANDIDATES = 10


def hints_for(related: Callable[..., Sequence[Hit]]) -> list[Hit]:
    """The nearest, with events held back a little.

    News of a change ("traded the car in") is worded like other events ("sold the sofa"). But what
    it makes outdated is usually a state ("drives a Honda"), and an event stays true.
    """
    try:
        near = related(_CANDIDATES, min_relevance=thresholds.WORTH_A_HINT)
    except UnknownMemoryError:  # Another writer has deleted it already.
        return []

    def nearness(hit: Hit) -> float:
        is_event = (hit.memory.type or hit.memory.estimated_type) == "episodic"
        return hit.score * (thresholds.EVENT_WEIGHT if is_event else 1)

    return sorted(near, key=nearness, reverse=True)[:_HINTS]
