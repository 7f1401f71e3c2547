"""Reads that need no ranking and no model."""

from collections.abc import Container, Sequence

import numpy as np

from retrieval.core.arrays import both
from retrieval.core.instants import current_instant
from retrieval.core.memory import Memory, Stored
from retrieval.core.results import Neighbours
from retrieval.core.validation import check_count
from retrieval.core.where import Condition, parse_where
from retrieval.engine.open_store import OpenStore
from retrieval.index.view import View
from retrieval.store import catalog, links
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import retried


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
    held = (found[one] for one in ids if one in found)
    return [stored.to_memory(name) for stored in held if _is_visible(stored, now, None)]


@retried
def pins(
    store: OpenStore, names: Sequence[str], where: Condition | None, now: int, as_of: int | None
) -> list[Memory]:
    """They are read on every turn, so without a filter no index is loaded for them."""

    def pinned(scope: ScopeReader, serials: Container[int] | None = None) -> list[Memory]:
        passing = (one for one in scope.pinned() if serials is None or one.serial in serials)
        return [one.to_memory(scope.name) for one in passing if _is_visible(one, now, as_of)]

    def filtered(view: View) -> list[Memory]:
        return pinned(view.scopes[0], set(view.columns["serial"][view.matching(where)].tolist()))

    if where:
        return [one for name in names for one in store.indexes.read([name], filtered)]
    with store.database.reading(names) as db:
        return [one for name in names for one in pinned(ScopeReader(db, name))]


def neighbours(
    store: OpenStore,
    name: str,
    ids: Sequence[str],
    where: Condition | None,
    now: int,
    as_of: int | None,
) -> dict[str, Neighbours]:
    def read(view: View) -> dict[str, Neighbours]:
        [(snapshot, scope, _)] = view
        rows = snapshot.rows_of([one.serial for one in scope.by_id(ids).values()])
        turns = view.neighbours(rows, both(view.visible(now, as_of), view.matching(where)))
        return {
            own: (before and before.to_memory(name), after and after.to_memory(name))
            for own, (before, after) in zip(view.ids(rows), turns, strict=True)
        }

    return store.indexes.read([name], read)


def _is_visible(stored: Stored, now: int, as_of: int | None) -> bool:
    """For one memory, what `Snapshot.visible` says of all."""
    since, record = stored.superseded_at, stored.record
    if record.expires_at is not None and record.expires_at <= now:
        return False
    if as_of is None:
        return since is None
    has_begun = record.timestamp is None or record.timestamp <= as_of
    return has_begun and (since is None or since > as_of)


@retried
def memories(
    store: OpenStore, name: str, where: object, limit: int | None, offset: int, newest_first: bool
) -> list[Memory]:
    limit = None if limit is None else check_count(limit, "limit", 0)
    offset = check_count(offset, "offset", 0)
    condition = parse_where(where, store.zone)

    def listed(view: View) -> list[Stored]:
        mask = view.matching(condition)
        serials, times = view.columns["serial"][mask], view.columns["timestamp"][mask]
        order = np.lexsort((-serials, -times)) if newest_first else serials.argsort()
        return view.scopes[0].by_serial(serials.take(order[offset:][:limit]).tolist())

    if condition or newest_first:
        found = store.indexes.read([name], listed)
    else:
        with store.database.reading() as db:
            found = ScopeReader(db, name).listing(limit, offset)
    return [stored.to_memory(name) for stored in found]


@retried
def count(store: OpenStore, name: str, where: object) -> int:
    if condition := parse_where(where, store.zone):
        return store.indexes.read([name], lambda view: int(view.matching(condition).sum()))
    with store.database.reading() as db:
        return ScopeReader(db, name).count()
