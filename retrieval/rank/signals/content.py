"""What kind of memory a candidate is, and whether the query asks for that kind."""

import numpy as np

from retrieval.core.memory import MEMORY_TYPES
from retrieval.rank.features import Features, Signals
from retrieval.rank.relevance import logistic

# A long memory has more chances to match. Uncapped, the correction would bury a book.
_BY_PASSAGES = np.log([1, 1, 2, 3, 4])
# A type that was only estimated from cue words counts for this share of a given one.
_ESTIMATED = 0.3


def signals(features: Features) -> Signals:
    cues, columns, settled = features.query.cues, features.columns, features.settled
    yield "passages", _BY_PASSAGES.take(columns["passages"], mode="clip") * settled
    # In a conversation, facts are told in the first person, and seldom in a question.
    tells = columns["first_person"] - 0.8 * columns["asks"]
    yield "statement", tells * features.in_session * settled
    if features.closeness and (fact := features.closeness.fact) is not None:
        yield "tells_fact", logistic(fact) * features.in_session * settled
    yield "importance", columns["importance"] * (4 if "important" in cues else settled)
    if "when" in cues or not cues.isdisjoint(MEMORY_TYPES):
        fits = np.take([kind in cues for kind in MEMORY_TYPES], columns["type"])
        fits = fits * np.where(columns["type_given"], 1, _ESTIMATED)
        tells_when = columns["has_time"] & features.in_session & ("when" in cues)
        yield "kind_asked", fits + 0.5 * tells_when
