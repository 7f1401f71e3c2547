"""What kind of memory a candidate is, and whether the query asks for that kind."""

import numpy as np

from retrieval.memory import MEMORY_TYPES
from retrieval.rank.features import Features, Signals

# A long memory has more chances to match. Uncapped, the correction would bury a book.
_MOST_PASSAGES = 4
_ASKED_TRAITS = {
    "when": ("time_asked", "has_time"),
    "name": ("name_asked", "has_name"),
    "advice": ("preference_asked", "has_preference"),
}


def signals(features: Features) -> Signals:
    cues = features.query.cues
    yield (
        "passages",
        np.log(np.minimum(features.columns["passages"], _MOST_PASSAGES)) * features.settled,
    )
    yield "asks", features.columns["asks"] * features.settled
    yield "importance", features.columns["importance"] * features.settled
    for cue, (name, trait) in _ASKED_TRAITS.items():
        if cue in cues:
            yield name, features.columns[trait]
    if "important" in cues:
        yield "importance_asked", features.columns["importance"]
    if not cues.isdisjoint(MEMORY_TYPES):
        wanted = [kind in cues for kind in MEMORY_TYPES]
        fits, given = np.take(wanted, features.columns["type"]), features.columns["type_given"]
        yield "type_asked", fits & given
        yield "estimated_type_asked", fits & ~given
