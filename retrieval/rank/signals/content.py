"""What kind of memory a candidate is, and whether the query asks for that kind."""

import numpy as np

from retrieval.memory import MEMORY_TYPES
from retrieval.rank.signals.pool import Pool, Signals

# A long memory has more chances to match. Uncapped, the correction would bury a book.
_MOST_PASSAGES = 4
_ASKED_TRAITS = {
    "when": ("time_asked", "has_time"),
    "name": ("name_asked", "has_name"),
    "advice": ("preference_asked", "has_preference"),
}


def signals(pool: Pool) -> Signals:
    cues = pool.query.cues
    yield "passages", np.log(np.minimum(pool.column("passages"), _MOST_PASSAGES)) * pool.settled
    yield "asks", pool.column("asks") * pool.settled
    yield "importance", pool.column("importance") * pool.settled
    for cue, (name, trait) in _ASKED_TRAITS.items():
        if cue in cues:
            yield name, pool.column(trait)
    if "important" in cues:
        yield "importance_asked", pool.column("importance")
    if not cues.isdisjoint(MEMORY_TYPES):
        wanted = [kind in cues for kind in MEMORY_TYPES]
        fits, given = np.take(wanted, pool.column("type")), pool.column("type_given")
        yield "type_asked", fits & given
        yield "estimated_type_asked", fits & ~given
