"""Reads that need no ranking and no model."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from retrieval.index.cache import IndexCache
from retrieval.instants import current_instant
from retrieval.memory import Memory
from retrieval.store import catalog, links
from retrieval.store.base import Database
from retrieval.store.reader import ScopeReader
from retrieval.store.retrying import retried
from retrieval.validation import check_count
from retrieval.where import parse_where


class Lister:
    def __init__(self, database: Database, indexes: IndexCache, zone: tzinfo) -> None:
        self._database = database
        self._indexes = indexes
        self._zone = zone

    @retried
    def scopes(self) -> list[str]:
        with self._database.reading() as db:
            return catalog.scope_names(db)

    @retried
    def get(self, name: str, memory_id: str) -> Memory | None:
        with self._database.reading() as db:
            stored = ScopeReader(db, name).by_id([memory_id]).get(memory_id)
        return stored.to_memory(name) if stored else None

    @retried
    def history(self, name: str, memory_id: str) -> list[Memory]:
        with self._database.reading() as db:
            chain = links.history(ScopeReader(db, name), memory_id)
        return [stored.to_memory(name) for stored in chain]

    @retried
    def current(self, name: str, ids: Sequence[str]) -> dict[str, Memory]:
        """Those of `ids` that exist and are not hidden, in that order."""
        with self._database.reading() as db:
            found, now = ScopeReader(db, name).by_id(ids), current_instant()
        return {
            one: stored.to_memory(name)
            for one in ids
            if (stored := found.get(one)) and stored.superseded_at is None
            if stored.record.expires_at is None or stored.record.expires_at > now
        }

    @retried
    def memories(
        self, name: str, where: object, limit: int | None, offset: int, *, by_time: bool = False
    ) -> list[Memory]:
        """In insertion order, or `by_time` with the newest first and the undated last."""
        limit = None if limit is None else check_count(limit, "limit", 0)
        offset = check_count(offset, "offset", 0)
        if (condition := parse_where(where, self._zone)) or by_time:
            with self._indexes.current(name) as (index, scope):
                mask = index.matching(condition, scope) if condition else index.rows["alive"]
                serials, times = index.rows["serial"][mask], index.rows["timestamp"][mask]
                order = np.lexsort((-serials, -times)) if by_time else serials.argsort()
                found = scope.by_serial(serials.take(order[offset:][:limit]).tolist())
        else:
            with self._database.reading() as db:
                found = ScopeReader(db, name).listing(limit, offset)
        return [stored.to_memory(name) for stored in found]

    @retried
    def count(self, name: str, where: object) -> int:
        if condition := parse_where(where, self._zone):
            with self._indexes.current(name) as (index, scope):
                return int(np.count_nonzero(index.matching(condition, scope)))
        with self._database.reading() as db:
            return ScopeReader(db, name).count()
