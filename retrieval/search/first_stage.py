"""The first stage: take the rows that the indexes propose, and score them as the mode says."""

import numpy as np

from rerank.settings import DEFAULT_POOL
from retrieval.arrays import Array, best_first, best_positions
from retrieval.query.cues import NEWEST_FIRST
from retrieval.rank import signals
from retrieval.rank.browse import browse, in_named_time
from retrieval.rank.fusion import Scored, fuse, reciprocal_ranks
from retrieval.rank.relevance import relevance
from retrieval.rank.signals.match import token_signal
from retrieval.rank.tokens import fill_in
from retrieval.rank.weights import Weights
from retrieval.search.features import read_clues, read_features, read_token_scores
from retrieval.search.matches import Matches
from retrieval.search.proposals import in_insertion_order, propose

DEPTH = 100
"""How many candidates each index proposes, unless k is larger."""

_NO_ROWS = np.empty(0, np.intp)


def rank_pool(matches: Matches, k: int, size: int, weights: Weights) -> Scored:
    """All candidates, best first: at least `size` of them, if that many match at all."""
    ranking = _best_first(matches, _score(matches, max(k, DEPTH), weights))
    if len(ranking.rows) < size > max(k, DEPTH):
        # Scores depend on who else is a candidate. So the extra ones go behind the usual ones,
        # and asking for a wider pool never changes the top k.
        deeper = _best_first(matches, _score(matches, size, weights))
        new = np.flatnonzero(~np.isin(deeper.rows[:size], ranking.rows))
        ranking = ranking.followed_by(deeper.take(new))
    return ranking


def score_one(matches: Matches, k: int, weights: Weights, row: Array) -> Scored:
    """What one row scores beside the candidates, whether or not it is one of them."""
    scored = _score(matches, max(k, DEPTH), weights, also=row)
    return scored.take(np.flatnonzero(scored.rows == row[0])[:1])


def relevance_of(matches: Matches, rows: Array, weights: Weights) -> Array:
    """For a query without a topic, it is 1 in the time that the query names, and 0 outside."""
    query = matches.query
    if query.is_blank or not len(rows):
        return np.zeros(len(rows))
    if query.has_topic:
        return relevance(read_clues(matches, rows), weights.relevance)
    if not (query.periods or query.sides):
        return np.ones(len(rows))
    inside, spoken_of = in_named_time(query, matches.view.columns, matches.eligible)
    return (inside | spoken_of).take(rows).astype(np.float64)


def _best_first(matches: Matches, scored: Scored) -> Scored:
    ties = _ties(matches).take(scored.rows)
    return scored.take(best_first(scored.scores, ties, len(ties)))


def _ties(matches: Matches) -> Array:
    """The lower wins a tie: the memory that was added first, except in a list of the newest."""
    query, serials = matches.query, matches.view.columns["serial"]
    return serials if query.has_topic or query.cues.isdisjoint(NEWEST_FIRST) else -serials


def _score(matches: Matches, depth: int, weights: Weights, also: Array = _NO_ROWS) -> Scored:
    if matches.query.is_blank or not matches.view.live:
        return fuse(also, {})
    if matches.mode != "memory":
        return _score_plainly(matches, depth, also)
    if not matches.query.has_topic:
        return _browse(matches, depth, also)
    rows = in_insertion_order(matches, np.concatenate([*propose(matches, depth), also]))
    return _weigh(matches, rows, weights)[1] if len(rows) else fuse(rows, {})


def measure_signals(matches: Matches, rows: Array, weights: Weights) -> dict[str, Array]:
    return _weigh(matches, rows, weights)[0]


def _weigh(matches: Matches, rows: Array, weights: Weights) -> tuple[dict[str, Array], Scored]:
    """The rows' signals and scores. Token data is read only for the 50 that lead without it."""
    features = read_features(matches, rows)
    measured = signals.measure(features)
    scored = fuse(rows, measured, weights.signals)
    if features.closeness and matches.tokens:
        leading = best_positions(scored.scores, DEFAULT_POOL)
        found = read_token_scores(matches, rows.take(leading))
        measured["tokens"] = token_signal(fill_in(features.closeness.tokens, leading, found))
        scored = scored.with_share("tokens", weights.signals["tokens"] * measured["tokens"])
    return measured, scored


def _score_plainly(matches: Matches, depth: int, also: Array) -> Scored:
    mode, meaning, rankings = matches.mode, matches.meaning, {}
    if mode != "dense":
        rankings["keywords"] = matches.keywords.best(matches.eligible, depth)
    if mode != "lexical" and meaning:
        rankings["meaning"] = meaning.nearest(matches.eligible, depth)
    rows = in_insertion_order(matches, np.concatenate([*rankings.values(), also]))
    if mode == "lexical":
        return fuse(rows, {"keywords": matches.keywords.scores.take(rows)})
    if mode == "dense":
        return fuse(rows, {"meaning": meaning.cosines(rows)} if meaning else {})
    return fuse(rows, {name: reciprocal_ranks(found, rows) for name, found in rankings.items()})


def _browse(matches: Matches, depth: int, also: Array) -> Scored:
    view, query = matches.view, matches.query
    shares, listed = browse(query, view.columns, matches.by_named, matches.eligible, matches.now)
    best = best_first(
        np.sum(list(shares.values()), axis=0, dtype=float), _ties(matches), depth, listed
    )
    rows = np.concatenate([best, also])
    return fuse(rows, {name: share.take(rows) for name, share in shares.items()})
