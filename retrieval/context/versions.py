"""The later memories that a prompt must show if it shows an earlier one."""

import numpy as np

from retrieval.core.arrays import Array, both
from retrieval.query.reader import READ_CHARACTERS, literal_query
from retrieval.rank.changes import change_chances
from retrieval.rank.weights import Weights
from retrieval.search.features import read_contents, read_relevance
from retrieval.search.matches import Matches

SEEMS_REPLACED = 0.15
"""This is low because a needless line costs little, and an outdated one gives a wrong answer."""
_LONGEST_CHAIN = 4
_FOLLOWED_BY_KEYWORDS = 3
_SAME_SUBJECT = 0.5


def later_versions(
    matches: Matches, candidates: Array, rows: Array, weights: Weights
) -> dict[int, list[int]]:
    """By row: the one that seems to replace it, and the last of any that replaced that in turn."""
    if matches.meaning:
        following = _by_meaning(matches, candidates, rows, weights)
    else:
        following = _by_keywords(matches, rows[:_FOLLOWED_BY_KEYWORDS], weights)
    found = {}
    for row, first in following.items():
        last = first
        while last in following:
            last = following[last]
        found[row] = [*dict.fromkeys([first, last])]
    return found


def _by_meaning(
    matches: Matches, candidates: Array, rows: Array, weights: Weights
) -> dict[int, int]:
    contents, following = read_contents(matches, candidates), dict[int, int]()
    old = (candidates == rows[:, None]).any(axis=0).nonzero()[0]
    judged = set(old.tolist())
    for _ in range(_LONGEST_CHAIN):
        if not len(old):
            break
        chances = change_chances(contents, old, weights.changes)
        replaced = np.maximum.reduce(chances, axis=1) >= SEEMS_REPLACED
        new = chances.argmax(axis=1)[replaced]
        following.update(
            zip(candidates[old[replaced]].tolist(), candidates[new].tolist(), strict=True)
        )
        old = np.array(sorted(set(new.tolist()) - judged), np.intp)
        judged.update(old.tolist())
    return following


def _by_keywords(matches: Matches, rows: Array, weights: Weights) -> dict[int, int]:
    """A change is often told in words that the query lacks, so each memory is searched for."""
    view, following = matches.view, {}
    times, request = view.columns["timestamp"], matches.request._replace(mode="lexical")
    for row, stored in zip(rows.tolist(), view.load(rows), strict=True):
        if stored:
            query = literal_query(stored.record.text[:READ_CHARACTERS])
            like = Matches.like(view, row, query, request)
            best = like.keywords.best(both(like.eligible, times > times[row]), 1)
            if len(best) and read_relevance(like, best, weights)[0] >= _SAME_SUBJECT:
                following[row] = int(best[0])
    return following
