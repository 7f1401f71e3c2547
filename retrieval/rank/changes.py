"""Whether a later memory replaces an earlier one, and what that does to their scores."""

from collections.abc import Mapping

import numpy as np

from retrieval.core.arrays import Array, best_positions
from retrieval.query.reader import Query
from retrieval.rank.features import Contents
from retrieval.rank.heads import head
from retrieval.rank.relevance import Clues, chance, logistic

SOURCES = 8
"""For so many of the best matches, a replacement is looked for among the other candidates."""
_MOST_LIFT = 9.0


def change_clues(contents: Contents, old: Array) -> tuple[Array, Clues]:
    """With a line for each position in `old`: a mask of the later memories, and their clues.

    An undated memory counts as older than any dated one.
    """
    columns, unrelated = contents.columns, contents.unrelated
    old = old[:, None]
    times, wordings, sittings = columns["timestamp"], columns["wording"], columns["sitting"]
    later = (times > times[old]) & (wordings != wordings[old])
    # A matrix product would wake BLAS's threads, which can stall a busy machine for a time slice.
    # The weights were fitted to rounded cosines.
    cosines, exchanges = (
        np.vecdot(own[old], own).round(3) for own in (contents.vectors, contents.exchanges)
    )
    # The turns of one sitting are alike because they keep to a subject.
    apart = (sittings != sittings[old]) | (sittings == 0)
    likest = np.maximum.reduce(exchanges * (later & apart), axis=1, keepdims=True)
    clues: Clues = {"constant": 1.0, "by_assistant": columns["by_assistant"]}
    if contents.news is not None:
        clues |= {"news": contents.news, "old_news": contents.news[old]}
    return later, clues | {
        "likeness": (cosines - unrelated) / (1 - unrelated),
        "exchanges": exchanges,
        "behind_likest": np.maximum(likest - exchanges, 0),
        "apart": apart,
    }


def change_chances(contents: Contents, old: Array, weights: Mapping[str, float]) -> Array:
    """With a line for each position in `old`: the chance that each memory replaces it."""
    later, clues = change_clues(contents, old)
    chances: Array = later * chance(clues, weights)
    return chances


def pastness(query: Query, vector: Array | None) -> float | None:
    """From 0 to 1, how far it wants an old version. None if changes have no bearing on it.

    `vector` is the query's, if it is the default embedder's.
    """
    is_dated = (query.periods or query.sides) and "in_passing" not in query.cues
    # Whoever looks up a code wants that code, and not a later one like it.
    is_code = query.is_lookup and any(map(str.isdigit, query.turn))
    if is_dated or is_code or "first" in query.cues:
        return None
    # A question about a named person is as often about what they did as about how they are.
    is_of_person = query.speakers and query.cues.isdisjoint(("present", "latest"))
    past = 0.5 if is_of_person or query.looks_back else 0.0
    return past if vector is None else max(past, float(logistic(head("past", vector))))


def signals(
    contents: Contents, scores: Array, past: float, weights: Mapping[str, float]
) -> dict[str, Array]:
    """A match on an old version lifts the new one, as far as the query is not about the `past`."""
    old = best_positions(scores, SOURCES)
    chances = change_chances(contents, old, weights)
    likeliest = np.maximum.reduce(chances, axis=1, keepdims=True)
    # A new version often lacks the query's words, so it is drawn a part of the way up to the old
    # one. Only the likeliest replacements are, or every later remark on the subject would rise.
    pulls = np.sqrt(chances) * (chances / (likeliest + 1e-9)) ** 2
    replaced = np.zeros(len(scores))
    # Where all memories are alike, all seem replaced. They must not sink below those not judged.
    replaced[old] = likeliest[:, 0] - likeliest.mean()
    lifts = np.maximum.reduce(pulls * (scores[old, None] - scores).clip(0, _MOST_LIFT))
    return {"replaces": lifts * (1 - past), "replaced": replaced * (1 - 2 * past)}
