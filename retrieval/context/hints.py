"""The memories that a new one may repeat or replace."""

import numpy as np

from retrieval.core.arrays import best_positions
from retrieval.core.results import Hit
from retrieval.engine.open_store import OpenStore
from retrieval.errors import UnknownMemoryError
from retrieval.index.view import View
from retrieval.rank.changes import change_clues
from retrieval.rank.relevance import THRESHOLD, chance
from retrieval.search.features import read_contents
from retrieval.search.first_stage import rank
from retrieval.search.pipeline import matches_like
from retrieval.search.pool import select
from retrieval.search.request import Request

_HINTS = 3
_CANDIDATES = 20


def hints_for(store: OpenStore, memory_id: str, request: Request) -> list[Hit]:
    """Of the nearest memories, those that it most probably replaces, whatever their dates."""

    def work(view: View) -> list[Hit]:
        row, matches = matches_like(view, memory_id, request)
        weights = store.weights_in_use(matches.has_default_model)
        near = rank(matches, weights).take(slice(_CANDIDATES))
        if matches.meaning and (count := len(near.rows)):
            contents = read_contents(matches, np.append(near.rows, row))
            _, clues = change_clues(contents, np.arange(count))
            chances = chance(clues | {"behind_likest": 0.0}, weights.changes)
            near = near.take(best_positions(chances[:, -1], count))
        return select(matches, near, weights).hits

    request = request._replace(k=_HINTS, min_relevance=THRESHOLD, rerank=None)
    try:
        return store.indexes.read(request.scopes, work)
    except UnknownMemoryError:  # Another writer has deleted it already.
        return []
