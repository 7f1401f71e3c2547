"""Find groups of memories that are close in meaning."""

from collections.abc import Collection, Iterator

import numpy as np

from retrieval.arrays import Array
from retrieval.index.meaning import measure_meaning
from retrieval.index.scope import ScopeIndex
from retrieval.instants import current_instant
from retrieval.memory import Memory
from retrieval.open_store import OpenStore
from retrieval.store.reader import ScopeReader

_RELATED = 0.45
_LEAST, _MOST = 3, 20
# Memories of this importance or less are greetings, which resemble each other very closely.
_SMALL_TALK = 0.15


def find_clusters(store: OpenStore, name: str, excluded: Collection[str]) -> list[list[Memory]]:
    """Each is one memory with its nearest others. The oldest write is tried first."""
    encoder = store.embedder.refresh(store.database).encoder
    if encoder is None:
        raise ValueError("Consolidating needs an embedder, but this is keywords only.")
    with store.indexes.current(name) as (index, _):
        free, skipped = _visible(index) & (index.rows["importance"] > _SMALL_TALK), set(excluded)
        rows = [row for row in np.flatnonzero(free).tolist() if index.ids[row] not in skipped]
        serials = sorted(index.rows["serial"].take(rows).tolist())
    return list(_clusters(store, name, serials, encoder.unrelated_cosine))


def _visible(index: ScopeIndex) -> Array:
    visible = index.visible(current_instant(), None)
    return index.rows["alive"] if visible is None else visible


def _clusters(
    store: OpenStore, name: str, serials: list[int], unrelated: float
) -> Iterator[list[Memory]]:
    taken: set[int] = set()
    seen, free = None, np.empty(0, bool)
    for leader in (serial for serial in serials if serial not in taken):
        # The scope is held for one memory at a time, so that searches go on.
        with store.indexes.current(name) as (index, scope):
            own = index.rows["serial"]
            if seen != (index, index.revision):
                seen = index, index.revision
                free = np.isin(own, [one for one in serials if one not in taken]) & _visible(index)
            rows = _related(index, scope, leader, free, unrelated)
            if len(rows) < _LEAST:
                continue
            free[rows] = False
            members = scope.by_serial(own.take(rows).tolist())
        taken.update(one.serial for one in members)
        yield [one.to_memory(name) for one in members]


def _related(
    index: ScopeIndex, scope: ScopeReader, serial: int, free: Array, unrelated: float
) -> Array:
    own = np.flatnonzero(free & (index.rows["serial"] == serial))
    if not len(own):
        return np.empty(0, np.intp)
    vector = scope.vectors([serial], int(index.rows["passages"][own[0]]))[0].astype(np.float32)
    if (meaning := measure_meaning(index, scope, vector, unrelated, exact=False)) is None:
        return np.empty(0, np.intp)
    rows = meaning.nearest(free, _MOST)
    related: Array = rows[meaning.similarity(meaning.cosines(rows)) >= _RELATED]
    return related
