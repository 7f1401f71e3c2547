"""How well a candidate's own text matches the turn, and the messages before it."""

import math

import numpy as np

from retrieval.core.arrays import Array, highest
from retrieval.rank.features import Closeness, Features, Signals

# A turn whose best match has the first similarity is vague, and at the second it stands alone.
_VAGUE, _CLEAR = 0.3, 0.7
_LEAST_LEANING = 0.3
_SAME_SUBJECT = 0.5
# Keeps a handful of faint keyword matches from being scaled up to look like good ones.
_FAINT = 0.3
_FEW_TERMS = 4


def signals(features: Features) -> Signals:
    yield "keywords", features.keywords[2]
    if (earlier := features.earlier_keywords) is not None:
        # The fewer words a turn has, the more it leans on those before it.
        leaning = math.exp(-len(features.query.terms) / _FEW_TERMS)
        yield "earlier_keywords", earlier * (leaning / max(highest(earlier), _FAINT))
    if (closeness := features.closeness) is None:
        yield "keywords_alone", features.keywords[2]
        return
    # A step up from a poor match says more than the same step from a good one.
    yield "meaning", np.log1p(closeness.z[2] / 4)
    yield "tokens", token_signal(closeness.tokens)
    # A text that is near everything is near any query, and says little. But a query about a
    # speaker asks for what that speaker typically talks about.
    yield "commonplace", closeness.typicality * (0.3 if features.query.speakers else 1)
    if closeness.earlier_z is not None:
        yield "earlier_meaning", _beyond_the_turn(closeness, closeness.earlier_z)


def token_signal(scores: Array) -> Array:
    """Relative to the best candidate, as a query's wording sets the level of all its scores."""
    relative = np.maximum(scores, 0) / (max(highest(scores), 0) + 0.1)
    signal: Array = relative * (2 + relative) / 3
    return signal


def _beyond_the_turn(closeness: Closeness, earlier_z: Array) -> Array:
    """What the earlier messages add. A vague turn leans on them, and a clear one hardly does.

    If the turn keeps to their subject, its own match is not counted a second time.
    """
    vagueness = min(max((_CLEAR - highest(closeness.similarity)) / (_CLEAR - _VAGUE), 0), 1)
    repeated = min(max(closeness.continuity / _SAME_SUBJECT, 0), 1) * closeness.z[2]
    added: Array = np.maximum(earlier_z - repeated, 0) * (_LEAST_LEANING + vagueness)
    return added
