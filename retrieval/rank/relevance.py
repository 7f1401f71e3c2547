"""A candidate's relevance: from 0 to 1, and comparable from one query to the next."""

import math

import numpy as np

from retrieval.index.arrays import Array
from retrieval.rank.browsing import in_named_time
from retrieval.rank.candidates import speaks_of, within
from retrieval.rank.evidence import Evidence
from retrieval.rank.weights import Weights

THRESHOLD = 0.3
"""For "nothing relevant". At 0.5 a hit is as likely to be right as to be a chance match, but
paraphrases often fall short of that, and a lost memory costs more than a useless one."""

# The largest scopes that the weights are fitted on.
_LARGEST_SCOPE = 10_000


def relevance(evidence: Evidence, rows: Array, weights: Weights) -> Array:
    """A logistic function of `clues`. Without a topic, 1 in the query's time and 0 outside."""
    query = evidence.query
    if query.is_blank or not len(rows):
        return np.zeros(len(rows))
    if not query.has_topic:
        if not (query.periods or query.sides):
            return np.ones(len(rows))
        inside, spoken_of = in_named_time(evidence)
        return (inside | spoken_of).take(rows).astype(np.float64)
    found = clues(evidence, rows)
    logits = sum(weights.relevance[name] * values for name, values in found.items())
    probabilities: Array = 0.5 + 0.5 * np.tanh(0.5 * logits)
    # Without vectors, nothing at all speaks for a memory that has none of the query's terms.
    return probabilities if evidence.meaning else probabilities * (found["keywords_alone"] > 0)


def clues(evidence: Evidence, rows: Array) -> dict[str, Array | float]:
    """Unlike a score's signals, none depends on the other candidates."""
    keywords, meaning, query = evidence.keywords, evidence.meaning, evidence.query
    columns = evidence.index.rows
    # "Yes, on Thursday" is about whatever it answers. Other neighbours do not count.
    before = evidence.neighbours(rows, "previous")
    answered = np.where(columns["asks"].take(before), before, rows)
    terms = keywords.term_sets.take(rows) | keywords.term_sets.take(answered)
    found: dict[str, Array | float] = {
        "constant": 1.0,
        # The more memories, the better the best chance match.
        "scope_size": math.log(min(max(evidence.index.live, 1), _LARGEST_SCOPE)),
        "keywords": keywords.coverage(terms),
    }
    if meaning is None:
        return {f"{name}_alone": values for name, values in found.items()}
    if query.periods:
        about = columns["about_start"].take(rows), columns["about_end"].take(rows)
        inside = within(columns["timestamp"].take(rows), query.periods + query.other_years)
        found["in_period"] = inside | speaks_of(*about, query.periods)
    cosines = meaning.cosines(np.array([rows, answered])).max(axis=0)
    return found | {"meaning": meaning.similarity(cosines)}
