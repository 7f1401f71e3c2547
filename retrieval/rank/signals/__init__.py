"""What mode="memory" knows about each candidate. docs/ranking.md describes every signal."""

from retrieval.index.arrays import Array
from retrieval.rank.evidence import Evidence
from retrieval.rank.signals import content, context, match, timing
from retrieval.rank.signals.pool import Pool


def measure(evidence: Evidence, rows: Array) -> dict[str, Array]:
    """Each signal's value for each of `rows`. One that the query does not call for is left out."""
    pool = Pool(evidence, rows)
    return dict(
        signal for group in (match, context, timing, content) for signal in group.signals(pool)
    )
