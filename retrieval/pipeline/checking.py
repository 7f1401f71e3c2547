"""Read a whole store, and say what is wrong with it and what it holds."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from retrieval.errors import StoreError
from retrieval.index.segment import Segment
from retrieval.instants import to_datetime
from retrieval.memory import Stored
from retrieval.pipeline.engine import Engine
from retrieval.store import catalog, generations, links, snapshots
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import FORMAT_VERSION

_MOST_PROBLEMS = 100


def verify(engine: Engine) -> dict[str, Any]:
    """`problems` are in the memories or their vectors. A damaged snapshot costs only time."""
    problems = engine.database.check_files()
    count, damaged = 0, []
    with engine.database.reading() as db:
        for name in [] if problems else catalog.scope_names(db):
            scope, after = ScopeReader(db, name), -1
            while len(problems) < _MOST_PROBLEMS and (page := scope.page(after)):
                after, count = page[-1].serial, count + len(page)
                problems += (f"Scope {name!r}: {one}" for one in _faults(scope, page))
            damaged += [
                (name, one.block) for one in snapshots.read(scope) if not Segment.is_sound(one.data)
            ]
    return {"memories": count, "problems": problems[:_MOST_PROBLEMS], "damaged_snapshots": damaged}


def _faults(scope: ScopeReader, page: list[Stored]) -> Iterator[str]:
    try:
        vectors = scope.vectors([one.serial for one in page]) if scope.dimensions else []
        links.check_links(scope, [one.record for one in page])
        for one in page:
            json.loads(one.record.metadata or "{}")
            if one.spans[-1][1] != len(one.record.text):
                yield f"the passages of {one.record.id!r} do not cover its text."
        for one, data in zip(page, vectors, strict=False):
            if len(data) != 2 * len(one.spans) * (scope.dimensions or 0) or not _are_unit(
                data, len(one.spans)
            ):
                yield f"the vectors of {one.record.id!r} are damaged."
    except (StoreError, ValueError) as error:
        yield str(error)


def _are_unit(data: bytes, count: int) -> bool:
    vectors = np.frombuffer(data, "<f2").astype(np.float32).reshape(count, -1)
    lengths = np.vecdot(vectors, vectors)
    return bool(((abs(lengths - 1) < 0.01) | (lengths == 0)).all())


def stats(engine: Engine) -> dict[str, Any]:
    size = engine.database.size()
    with engine.database.reading() as db:
        record, pending = catalog.active_embedder(db), generations.pending(db)
        scopes = {
            name: {"memories": count, "superseded": superseded}
            | {
                key: None if at is None else to_datetime(at, engine.zone)
                for key, at in zip(("first", "last"), times, strict=True)
            }
            for name, count, superseded, *times in catalog.scope_totals(db)
        }
        return {
            "store": engine.database.label,
            "format": FORMAT_VERSION,
            "bytes": size,
            "timezone": engine.zone.key,
            "embedder": record and (record.name or "none"),
            "dimensions": record and record.dimensions,
            "reembedding_to": pending and (pending.name or "none"),
            "weights": "tuned" if "weights" in catalog.settings(db) else "shipped",
            "memories": sum(own["memories"] for own in scopes.values()),
            "scopes": scopes,
        }
