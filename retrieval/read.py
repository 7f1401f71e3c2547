"""Reads that need no ranking and no model."""

from collections.abc import Sequence

import numpy as np

from retrieval.instants import current_instant
from retrieval.memory import Memory
from retrieval.open_store import OpenStore
from retrieval.store import catalog, links
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.validation import check_count
from retrieval.where import parse_where


@retried
def scopes(store: OpenStore) -> list[str]:
    with store.database.reading() as db:
        return catalog.scope_names(db)


@retried
def get(store: OpenStore, name: str, memory_id: str) -> Memory | None:
    with store.database.reading() as db:
        stored = ScopeReader(db, name).by_id([memory_id]).get(memory_id)
    return stored.to_memory(name) if stored else None


@retried
def history(store: OpenStore, name: str, memory_id: str) -> list[Memory]:
    with store.database.reading() as db:
        chain = links.history(ScopeReader(db, name), memory_id)
    return [stored.to_memory(name) for stored in chain]


@retried
def visible(store: OpenStore, name: str, ids: Sequence[str]) -> list[Memory]:
    with store.database.reading() as db:
        found, now = ScopeReader(db, name).by_id(ids), current_instant()
    return [
        stored.to_memory(name)
        for one in ids
        if (stored := found.get(one)) and stored.superseded_at is None
        if stored.record.expires_at is None or stored.record.expires_at > now
    ]


@retried
def memories(
    store: OpenStore, name: str, where: object, limit: int | None, offset: int, newest_first: bool
) -> list[Memory]:
    limit = None if limit is None else check_count(limit, "limit", 0)
    offset = check_count(offset, "offset", 0)
    if (condition := parse_where(where, store.zone)) or newest_first:
        with store.indexes.current(name) as (index, scope):
            mask = index.matching(condition, scope) if condition else index.rows["alive"]
            serials, times = index.rows["serial"][mask], index.rows["timestamp"][mask]
            order = np.lexsort((-serials, -times)) if newest_first else serials.argsort()
            found = scope.by_serial(serials.take(order[offset:][:limit]).tolist())
    else:
        with store.database.reading() as db:
            found = ScopeReader(db, name).listing(limit, offset)
    return [stored.to_memory(name) for stored in found]


@retried
def count(store: OpenStore, name: str, where: object) -> int:
    if condition := parse_where(where, store.zone):
        with store.indexes.current(name) as (index, scope):
            return int(np.count_nonzero(index.matching(condition, scope)))
    with store.database.reading() as db:
        return ScopeReader(db, name).count()
