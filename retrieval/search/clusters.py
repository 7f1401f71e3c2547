"""Find groups of memories that are close in meaning."""

from collections.abc import Collection, Iterator

import numpy as np

from retrieval.core.arrays import Array, best_first, both
from retrieval.core.instants import current_instant
from retrieval.core.memory import Memory, Stored
from retrieval.engine.open_store import OpenStore
from retrieval.index.view import View
from retrieval.store import catalog
from retrieval.store.reader import ScopeReader

_RELATED = 0.45
_LEAST, _MOST = 3, 20
# Memories of this importance or less are greetings, which resemble each other very closely.
_SMALL_TALK = 0.15
# So many cosines are worked out in one matrix product.
_BLOCK = 4_000_000


def find_clusters(store: OpenStore, name: str, excluded: Collection[str]) -> list[list[Memory]]:
    """Each is one memory with its nearest others. A long memory counts by its first passage."""

    def candidates(view: View) -> tuple[Array, Array, float, ScopeReader]:
        [(snapshot, scope, _)], columns, skipped = view, view.columns, set(excluded)
        if (record := catalog.active_embedder(scope.db)) and not record.dimensions:
            raise ValueError("Consolidating needs an embedder, but this is keywords only.")
        visible = view.visible(current_instant(), None)
        rows = np.flatnonzero(both(visible, columns["importance"] > _SMALL_TALK))
        rows = rows.compress([name not in skipped for name in view.ids(rows)])
        rows = rows[columns["serial"][rows].argsort()]
        vectors = view.vectors(columns["first_passage"][rows]) if len(rows) else np.empty((0, 1))
        return columns["serial"][rows], vectors, snapshot.unrelated, scope

    def members(view: View) -> list[list[Stored]]:
        """A memory that was deleted or changed meanwhile is left out."""
        [now] = view.scopes
        stayed = now.revisions(0, then.next_serial) if now.instance == then.instance else {}
        unchanged = {serial for serial, revision in stayed.items() if revision <= then.revision}
        return [now.by_serial([n for n in own if n in unchanged]) for own in groups]

    serials, vectors, unrelated, then = store.indexes.read([name], candidates)
    # The comparison is long, so it runs outside any transaction.
    least_cosine = unrelated + _RELATED * (1 - unrelated)
    groups = [serials[own].tolist() for own in _groups(vectors, least_cosine)]
    found = store.indexes.read([name], members)
    return [[one.to_memory(name) for one in own] for own in found if len(own) >= _LEAST]


def _groups(vectors: Array, least_cosine: float) -> Iterator[Array]:
    """Each vector in turn, unless it is taken, takes the nearest that are still free."""
    free, step = np.ones(len(vectors), bool), max(_BLOCK // max(len(vectors), 1), 1)
    for start in range(0, len(vectors), step):
        cosines = vectors[start : start + step] @ vectors.T
        are_near = cosines >= least_cosine
        for at in np.flatnonzero(np.count_nonzero(are_near, axis=1) >= _LEAST):
            near = np.flatnonzero(are_near[at] & free)
            if free[start + at] and len(near) >= _LEAST:
                members = near.take(best_first(cosines[at].take(near), near, _MOST))
                free[members] = False
                yield members
