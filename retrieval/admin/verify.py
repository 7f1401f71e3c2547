"""Read a whole store, and say what is wrong with it."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from retrieval.arrays import Array
from retrieval.errors import StoreError
from retrieval.index.segment import Segment
from retrieval.memory import Stored
from retrieval.open_store import OpenStore
from retrieval.store import catalog, links, snapshots
from retrieval.store.reader import ScopeReader

_MOST_PROBLEMS = 100


def verify(store: OpenStore) -> dict[str, Any]:
    """`problems` are in the memories or their vectors. A damaged snapshot costs only time."""
    problems = store.database.check_files()
    count, damaged = 0, []
    with store.database.reading() as db:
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
        vectors = scope.vectors_by_memory(page) if scope.dimensions else []
        links.check_links(scope, [one.record for one in page])
        for one in page:
            json.loads(one.record.metadata or "{}")
            if one.spans[-1][1] != len(one.record.text):
                yield f"the passages of {one.record.id!r} do not cover its text."
        for one, own in zip(page, vectors, strict=False):
            if own is None or not _are_unit(own.astype(np.float32)):
                yield f"the vectors of {one.record.id!r} are damaged."
    except (StoreError, ValueError) as error:
        yield str(error)


def _are_unit(vectors: Array) -> bool:
    lengths = np.vecdot(vectors, vectors)
    return bool(((abs(lengths - 1) < 0.01) | (lengths == 0)).all())
