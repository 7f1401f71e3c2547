"""The passages that a turn's prompt is chosen from, and the clues to how much each would help."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from retrieval.core.arrays import Array, best_positions, both
from retrieval.core.results import POOL
from retrieval.rank.fusion import Scored
from retrieval.rank.heads import head
from retrieval.rank.relevance import Clues, logistic
from retrieval.rank.weights import Weights
from retrieval.search.features import read_relevance
from retrieval.search.first_stage import rank
from retrieval.search.matches import Matches

_LEAST_SHARE = -8.0
_FOLLOWED_QUESTIONS = 5
_SURE = 0.98
_SUREST_HEAD = 4.0


class Shortlist(NamedTuple):
    """The arrays have a value for each passage, best first."""

    rows: Array
    passages: Array
    clues: Clues
    """To whether the turn needs each passage."""
    need: Clues
    """To whether it needs any."""


def rank_distinct(matches: Matches, weights: Weights, known: Collection[int]) -> Scored:
    """The ranking with only the newest of any copies, and without the `known` wordings."""
    columns = matches.view.columns
    ranking = rank(matches, weights)
    kept = _newest(matches, ranking.rows, known)
    if 2 * np.count_nonzero(kept[:POOL]) < len(kept[:POOL]):
        # So many copies may have kept other memories from becoming candidates.
        copies = np.isin(columns["wording"], columns["wording"][ranking.rows[~kept]])
        rows = both(matches.eligible, copies).nonzero()[0]
        copies[rows[_newest(matches, rows, known)]] = False
        eligible, matches.eligible = matches.eligible, both(matches.eligible, ~copies)
        ranking, matches.eligible = rank(matches, weights), eligible
        kept = _newest(matches, ranking.rows, known)
    return ranking.take(kept.nonzero()[0])


def _newest(matches: Matches, rows: Array, known: Collection[int]) -> Array:
    """A mask. "Yes" to one question is no copy of "yes" to another."""
    columns, before = matches.view.columns, matches.view.beside(rows, "previous", matches.visible)
    wordings = columns["wording"][rows]
    said = wordings ^ (columns["wording"][before] >> 1) * columns["asks"][before] * (before != rows)
    order = np.lexsort((-columns["serial"][rows], ~columns["timestamp"][rows], said))
    kept = np.ones(len(rows), bool)
    kept[order[1:]] = said[order[1:]] != said[order[:-1]]
    for wording in known:
        kept &= wordings != wording
    return kept


def shortlist(matches: Matches, ranking: Scored, weights: Weights) -> Shortlist | None:
    """Of the best `k` passages, and the replies to the best questions. None if there is none."""
    view, request, columns = matches.view, matches.request, matches.view.columns
    rows, scores = ranking.rows[:POOL], ranking.scores[:POOL]
    if request.min_relevance is not None:
        passing = read_relevance(matches, rows, weights) >= request.min_relevance
        rows, scores = rows[passing], scores[passing]
    if not len(rows):
        return None
    if request.mode != "memory" or not matches.query.has_topic:
        # Only fitted scores say how much better one match is than the next.
        scores = -1.5 * np.log(np.arange(1, len(rows) + 1))
    shares = scores - np.logaddexp.reduce(scores)
    share_of = dict(zip(rows.tolist(), shares.tolist(), strict=True))
    asking = rows[:_FOLLOWED_QUESTIONS][columns["asks"][rows[:_FOLLOWED_QUESTIONS]]]
    replies = view.beside(asking, "next", matches.eligible).tolist()
    for asked, reply in zip(asking.tolist(), replies, strict=True):
        # A reply need not share a word with its question, and may then not be ranked at all.
        share_of.setdefault(reply, share_of[asked])
    rows = np.array([*dict.fromkeys([*rows[: request.k].tolist(), *replies])])
    shares, behind = _shares(share_of, rows), np.zeros(len(rows))
    passages = rows
    if view.is_split:
        passages, starts = view.passages_of(rows)
        own, counts = matches.passage_scores(rows, passages), columns["passages"][rows]
        behind = np.maximum.reduceat(own, starts).repeat(counts) - own
        kept = best_positions(shares.repeat(counts) - behind, len(rows))
        rows, shares = rows.repeat(counts)[kept], shares.repeat(counts)[kept]
        passages, behind = passages[kept], behind[kept]

    before, after = (view.beside(rows, side, matches.visible) for side in ("previous", "next"))
    leads = _shares(share_of, before) - shares
    relevance = read_relevance(matches, rows, weights).clip(1 - _SURE, _SURE)
    odds = np.log(relevance / (1 - relevance))
    clues: Clues = {
        "constant": 1.0,
        "share": shares - behind,
        "place": np.log(np.arange(1, len(rows) + 1)),
        "relevance": odds,
        "length": np.log1p(columns["length"][rows] / columns["passages"][rows]),
        "asks": columns["asks"][rows],
        "answers": np.maximum(leads, 0) * columns["asks"][before],
        # A reply often says again what it replies to.
        "beside_better": (leads > 0) | (_shares(share_of, after) > shares),
    }
    return Shortlist(rows, passages, clues, _need_clues(matches, shares, odds))


def _shares(share_of: dict[int, float], rows: Array) -> Array:
    return np.maximum([share_of.get(row, -math.inf) for row in rows.tolist()], _LEAST_SHARE)


def _need_clues(matches: Matches, shares: Array, odds: Array) -> Clues:
    embedded = matches.embedded
    clues: Clues = {
        "constant": 1.0,
        "best_relevance": float(odds.max()),
        # People seldom ask what something "was" unless they have spoken of it.
        "asks_back": float(matches.query.looks_back),
        "usual_relevance": float(np.exp(shares) @ odds / np.exp(shares).sum()),
    }
    if matches.has_default_model and embedded.vector is not None:
        clues["turn"] = float(head("need", embedded.vector).clip(-_SUREST_HEAD, _SUREST_HEAD))
        if embedded.earlier_vector is not None:
            clues["follows"] = 1.0
            clues["earlier"] = float(logistic(head("need", embedded.earlier_vector)))
    return clues
