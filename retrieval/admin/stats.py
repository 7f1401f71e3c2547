"""Say what a store holds."""

from typing import Any

from retrieval.core.instants import to_datetime
from retrieval.engine.open_store import OpenStore
from retrieval.store import catalog


def stats(store: OpenStore) -> dict[str, Any]:
    size = store.database.size()
    with store.database.reading() as db:
        record, pending = catalog.active_embedder(db), catalog.pending_embedder(db)
        scopes: dict[str, dict[str, Any]] = {}
        for name, count, replaced, *times in catalog.scope_totals(db):
            first, last = (None if at is None else to_datetime(at, store.zone) for at in times)
            scopes[name] = {"memories": count, "superseded": replaced, "first": first, "last": last}
        return {
            "store": store.database.label,
            "format": store.database.format,
            "bytes": size,
            "timezone": store.zone.key,
            "embedder": record and (record.name or "none"),
            "dimensions": record and record.dimensions,
            "reembedding_to": pending and (pending.name or "none"),
            "weights": "tuned" if "weights" in catalog.settings(db) else "shipped",
            "memories": sum(own["memories"] for own in scopes.values()),
            "scopes": scopes,
        }
