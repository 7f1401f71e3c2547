"""Reads that need no ranking and no model."""

from datetime import tzinfo

import numpy as np

from retrieval.index.cache import IndexCache
from retrieval.memory import Memory
from retrieval.store import catalog, links
from retrieval.store.base import Database
from retrieval.store.reader import ScopeReader
from retrieval.validation import check_count
from retrieval.where import parse_where


class Lister:
    def __init__(self, database: Database, indexes: IndexCache, zone: tzinfo) -> None:
        self._database = database
        self._indexes = indexes
        self._zone = zone

    def scopes(self) -> list[str]:
        with self._database.reading() as db:
            return catalog.scope_names(db)

    def get(self, name: str, memory_id: str) -> Memory | None:
        with self._database.reading() as db:
            stored = ScopeReader(db, name).by_id([memory_id]).get(memory_id)
        return stored.to_memory(name) if stored else None

    def history(self, name: str, memory_id: str) -> list[Memory]:
        with self._database.reading() as db:
            chain = links.history(ScopeReader(db, name), memory_id)
        return [stored.to_memory(name) for stored in chain]

    def memories(self, name: str, where: object, limit: int | None, offset: int) -> list[Memory]:
        limit = None if limit is None else check_count(limit, "limit", 0)
        offset = check_count(offset, "offset", 0)
        if condition := parse_where(where, self._zone):
            with self._indexes.current(name) as (index, scope):
                serials = np.sort(index.rows["serial"][index.matching(condition, scope)])
                found = scope.by_serial(serials[offset:][:limit].tolist())
        else:
            with self._database.reading() as db:
                found = ScopeReader(db, name).listing(limit, offset)
        return [stored.to_memory(name) for stored in found]

    def count(self, name: str, where: object) -> int:
        if condition := parse_where(where, self._zone):
            with self._indexes.current(name) as (index, scope):
                return int(np.count_nonzero(index.matching(condition, scope)))
        with self._database.reading() as db:
            return ScopeReader(db, name).count()
