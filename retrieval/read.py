"""Reads that need no ranking and no model."""

from collections.abc import Sequence

import numpy as np

from retrieval.instants import current_instant
from retrieval.memory import Memory, Stored
from retrieval.open_store import OpenStore
from retrieval.results import Neighbours
from retrieval.store import catalog, links
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried
from retrieval.validation import check_count
from retrieval.where import Condition, parse_where


@retried
def scopes(store: OpenStore, prefix: str = "") -> list[str]:
    with store.database.reading() as db:
        return catalog.scope_names(db, prefix)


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
        if (stored := found.get(one)) and _is_visible(stored, now, None)
    ]


@retried
def pins(
    store: OpenStore, name: str, where: Condition | None, now: int, as_of: int | None
) -> list[Memory]:
    """They are read on every turn, so without a filter no index is loaded for them."""
    if where:
        with store.indexes.current(name) as (index, scope):
            passing = set(index.rows["serial"][index.matching(where, scope)].tolist())
            found = [one for one in scope.pinned() if one.serial in passing]
    else:
        with store.database.reading() as db:
            found = ScopeReader(db, name).pinned()
    return [one.to_memory(name) for one in found if _is_visible(one, now, as_of)]


@retried
def neighbours(
    store: OpenStore,
    name: str,
    ids: Sequence[str],
    where: Condition | None,
    now: int,
    as_of: int | None,
) -> dict[str, Neighbours]:
    with store.indexes.current(name) as (index, scope):
        own = {one.serial: one.record.id for one in scope.by_id(ids).values()}
        serials = index.rows["serial"]
        rows = np.flatnonzero(np.isin(serials, list(own)) & index.rows["alive"])
        passing = index.matching(where, scope) if where else index.rows["alive"]
        sides = [index.rows[side].take(rows) for side in ("previous", "next")]
        beside = [
            np.where((side != rows) & passing[side], serials[side], -1).tolist() for side in sides
        ]
        found = scope.by_serial(sorted({*beside[0], *beside[1]} - {-1}))
        turns = zip(serials.take(rows).tolist(), *beside, strict=True)
    shown = {one.serial: one.to_memory(name) for one in found if _is_visible(one, now, as_of)}
    return {own[at]: (shown.get(before), shown.get(after)) for at, before, after in turns}


def _is_visible(stored: Stored, now: int, as_of: int | None) -> bool:
    """For one memory, what `ScopeIndex.visible` says of all."""
    since, record = stored.superseded_at, stored.record
    if record.expires_at is not None and record.expires_at <= now:
        return False
    if as_of is None:
        return since is None
    return (since is None or since > as_of) and (
        record.timestamp is None or record.timestamp <= as_of
    )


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
