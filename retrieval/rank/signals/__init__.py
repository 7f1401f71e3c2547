"""What mode="memory" weighs about each candidate. docs/ranking.md describes every signal."""

from itertools import chain

from retrieval.core.arrays import Array
from retrieval.rank.features import Features
from retrieval.rank.signals import content, context, match, times


def measure(features: Features) -> dict[str, Array]:
    """Each signal's value for each candidate. One that the query does not call for is left out."""
    return dict(chain(*[group.signals(features) for group in (match, context, times, content)]))
