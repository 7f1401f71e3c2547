"""A candidate's relevance: from 0 to 1, and comparable from one query to the next."""

from collections.abc import Mapping

import numpy as np

from retrieval.core.arrays import Array

THRESHOLD = 0.3
"""For "nothing relevant". At 0.5 a hit is as likely to be right as to be a chance match, but
paraphrases often fall short of that, and a lost memory costs more than a useless one."""


def relevance(clues: Mapping[str, Array | float], weights: Mapping[str, float]) -> Array:
    """A logistic function of the clues."""
    logits = sum(weights[name] * values for name, values in clues.items())
    probabilities: Array = 0.5 + 0.5 * np.tanh(0.5 * logits)
    if "meaning" not in clues:
        # Without vectors, nothing at all speaks for a memory that has none of the query's terms.
        probabilities *= clues["keywords_alone"] + clues.get("earlier_alone", 0) > 0
    return probabilities
