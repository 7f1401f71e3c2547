"""The first stage: take the rows that the indexes propose, and score them as the mode says."""

import numpy as np

from retrieval.core.arrays import Array, best_first, best_positions, both, run_starts
from retrieval.core.instants import DAY
from retrieval.core.results import POOL
from retrieval.query.cues import NEWEST_FIRST
from retrieval.rank import changes, signals
from retrieval.rank.browse import browse
from retrieval.rank.fusion import Scored, fuse, reciprocal_ranks
from retrieval.rank.periods import speaks_of, within
from retrieval.rank.signals.match import token_signal
from retrieval.rank.weights import Weights
from retrieval.search.features import read_features, read_token_scores
from retrieval.search.matches import Matches

DEPTH = 100
"""How many candidates each index proposes, unless k is larger."""

# The best few of each index bring their neighbouring turns with them.
_WITH_NEIGHBOURS = 16
# People write of an event in the days around it.
_AROUND_PERIOD = 3 * DAY
_MINOR_SPEAKER = 0.2
_NO_ROWS = np.empty(0, np.intp)


def rank(matches: Matches, weights: Weights, also: Array = _NO_ROWS) -> Scored:
    """All candidates, best first. The rows in `also` count as candidates too."""
    request = matches.request
    ranking = _ranked(matches, depth := max(request.k, DEPTH), weights, also)
    if request.rerank and len(ranking.rows) < (size := request.rerank.wide_top_k) > depth:
        # Scores depend on who else is a candidate. So the extra ones go behind the usual ones,
        # and asking for a wider pool never changes the top k.
        deeper = _ranked(matches, size, weights, also)
        new = np.flatnonzero(~np.isin(deeper.rows[:size], ranking.rows))
        ranking = ranking.followed_by(deeper.take(new))
    return ranking


def _ranked(matches: Matches, depth: int, weights: Weights, also: Array) -> Scored:
    """Each way of scoring lists its rows in the order that is to settle ties."""
    if matches.query.is_blank or not matches.view.live:
        return fuse(also, {})
    if matches.request.mode != "memory":
        scored = _score_plainly(matches, depth, also)
    elif not matches.query.has_topic:
        scored = _browse(matches, depth, also)
    elif len(rows := _in_insertion_order(matches, [*_propose(matches, depth), also])):
        scored = _weigh(matches, rows, weights)
    else:
        return fuse(rows, {})
    return scored.take(best_positions(scored.scores, len(scored.rows)))


def _propose(matches: Matches, depth: int) -> list[Array]:
    """Eligible rows that match the turn, a named speaker or period, or the earlier messages.

    Which they are never depends on the fitted weights.
    """
    query, view, eligible = matches.query, matches.view, matches.eligible
    found = _from_indexes(matches, eligible, depth)
    leading = np.concatenate([rows[:_WITH_NEIGHBOURS] for rows in found])
    found += (view.beside(leading, side, eligible) for side in ("previous", "next"))
    if matches.by_named is not None:
        spoken = both(eligible, matches.by_named)
        # Among many speakers, the best of all may hold nothing by the one who is asked about.
        if np.count_nonzero(spoken) < _MINOR_SPEAKER * view.live:
            found += _from_indexes(matches, spoken, depth // 4)
    if matches.earlier_keywords:
        found.append(matches.earlier_keywords.best(eligible, depth // 2))
    if matches.earlier_meaning:
        found.append(matches.earlier_meaning.nearest(eligible, depth // 2))
    if query.periods:
        columns = view.columns
        around = [(start - _AROUND_PERIOD, end + _AROUND_PERIOD) for start, end in query.periods]
        possible = [one for one in (*around, *query.other_years) if view.overlaps(*one)]
        near = within(columns["timestamp"], possible)
        near |= speaks_of(columns["about_start"], columns["about_end"], query.periods)
        found += _from_indexes(matches, near := both(eligible, near), depth // 2)
        if matches.meaning is None:
            found.append(best_first(columns["length"], columns["serial"], depth // 2, near))
    return found


def _from_indexes(matches: Matches, among: Array | None, count: int) -> list[Array]:
    found = [matches.keywords.best(among, count)]
    return [*found, matches.meaning.nearest(among, count)] if matches.meaning else found


def _in_insertion_order(matches: Matches, proposed: list[Array]) -> Array:
    """Without repeats. Row numbers depend on an index's history, but this order does not."""
    rows: Array = np.concatenate(proposed)
    rows = rows.take(matches.view.columns["serial"][rows].argsort())
    return rows.take(run_starts(rows))


def _weigh(matches: Matches, rows: Array, weights: Weights) -> Scored:
    """Token data is read only for the pool that leads without it."""
    features = read_features(matches, rows)
    scored = fuse(rows, signals.measure(features), weights.signals)
    if (closeness := features.closeness) is None:
        return scored
    if tokens := matches.embedded.tokens:
        leading = best_positions(scored.scores, POOL)
        found = read_token_scores(matches, tokens, rows, leading, closeness.tokens)
        scored.correct("tokens", token_signal(found))
    vector = matches.embedded.vector if matches.has_default_model else None
    if (past := changes.pastness(matches.query, vector)) is None:
        return scored
    lifts = changes.signals(closeness.contents, scored.scores, past, weights.changes)
    return scored.with_signals(lifts, weights.signals)


def _score_plainly(matches: Matches, depth: int, also: Array) -> Scored:
    mode, meaning, rankings = matches.request.mode, matches.meaning, {}
    if mode != "dense":
        rankings["keywords"] = matches.keywords.best(matches.eligible, depth)
    if mode != "lexical" and meaning:
        rankings["meaning"] = meaning.nearest(matches.eligible, depth)
    rows = _in_insertion_order(matches, [*rankings.values(), also])
    if mode == "lexical":
        return fuse(rows, {"keywords": matches.keywords.scores[rows] * matches.keywords.norm})
    if mode == "dense":
        return fuse(rows, {"meaning": meaning.cosines(rows)} if meaning else {})
    return fuse(rows, {name: reciprocal_ranks(found, rows) for name, found in rankings.items()})


def _browse(matches: Matches, depth: int, also: Array) -> Scored:
    columns, query = matches.view.columns, matches.query
    shares, listed = browse(query, columns, matches.by_named, matches.eligible, matches.request.now)
    # A tie goes to the memory that was added first, except in a list of the newest.
    ties = columns["serial"] if query.cues.isdisjoint(NEWEST_FIRST) else -columns["serial"]
    best = best_first(np.sum(list(shares.values()), axis=0, dtype=float), ties, depth, listed)
    rows = np.concatenate([best, also])
    return fuse(rows, {name: share[rows] for name, share in shares.items()})
