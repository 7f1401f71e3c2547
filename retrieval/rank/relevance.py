"""Judgements from 0 to 1, which compare from one query to the next. Relevance is one of them."""

from collections.abc import Mapping

import numpy as np

from retrieval.core.arrays import Array

Clues = dict[str, Array | float]
"""What a judgement rests on, by the names of its weights. The arrays broadcast together."""

THRESHOLD = 0.3
"""For "nothing relevant". At 0.5 a hit is as likely to be right as to be a chance match, but
paraphrases often fall short of that, and a lost memory costs more than a useless one."""


def chance(clues: Clues, weights: Mapping[str, float]) -> Array:
    """A logistic function of the clues."""
    return logistic(sum(weights[name] * values for name, values in clues.items()))


def logistic(logits: Array | float) -> Array:
    chances: Array = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return chances


def relevance(clues: Clues, weights: Mapping[str, float]) -> Array:
    chances = chance(clues, weights)
    if "meaning" not in clues:
        # Without vectors, nothing at all speaks for a memory that has none of the query's terms.
        chances *= clues["keywords_alone"] + clues.get("earlier_alone", 0) > 0
    return chances
