"""Find groups of memories that are close in meaning."""

from collections.abc import Collection, Iterator

import numpy as np

from retrieval.arrays import Array, best_first, distinct_by
from retrieval.embed.encoder import unrelated_cosine
from retrieval.instants import current_instant
from retrieval.memory import Memory
from retrieval.open_store import OpenStore
from retrieval.store import catalog
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried

_RELATED = 0.45
_LEAST, _MOST = 3, 20
# Memories of this importance or less are greetings, which resemble each other very closely.
_SMALL_TALK = 0.15
# So many cosines are worked out in one matrix product.
_BLOCK = 4_000_000


@retried
def find_clusters(store: OpenStore, name: str, excluded: Collection[str]) -> list[list[Memory]]:
    """Each is one memory with its nearest others. A long memory counts by its first passage."""
    with store.indexes.current(name) as (index, scope):
        record = catalog.active_embedder(scope.db)
        if record is None:
            return []
        if not record.dimensions:
            raise ValueError("Consolidating needs an embedder, but this is keywords only.")
        visible, skipped = index.visible(current_instant(), None), set(excluded)
        free = index.rows["alive"] if visible is None else visible
        rows = np.flatnonzero(free & (index.rows["importance"] > _SMALL_TALK))
        rows = rows.compress([name not in skipped for name in index.ids.of(rows)])
        rows = distinct_by(rows, index.rows["serial"])
        serials, counts = index.rows["serial"].take(rows), index.rows["passages"].take(rows)
        vectors = scope.vectors(serials.tolist(), int(counts.sum()))[counts.cumsum() - counts]
    # The scope is free during the comparison, so that searches go on.
    unrelated = unrelated_cosine(record.probe_vectors)
    groups = list(_groups(vectors.astype(np.float32), unrelated + _RELATED * (1 - unrelated)))
    with store.database.reading() as db:
        reader = ScopeReader(db, name)
        # A memory that was deleted or changed meanwhile is left out.
        stayed = reader.revisions(0, scope.next_serial) if reader.life == scope.life else {}
        unchanged = {serial for serial, revision in stayed.items() if revision <= scope.revision}
        members = ([n for n in serials.take(own).tolist() if n in unchanged] for own in groups)
        found = [reader.by_serial(own) for own in members]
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
