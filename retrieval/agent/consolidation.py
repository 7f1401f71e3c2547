"""Find clusters of related memories, and keep one summary for each."""

from collections.abc import Iterator, Sequence

import numpy as np
from xxhash import xxh3_64_hexdigest

from retrieval.agent.context import are_near_duplicates
from retrieval.errors import UnknownMemoryError
from retrieval.index.arrays import Array
from retrieval.index.scope import ScopeIndex
from retrieval.instants import current_instant
from retrieval.memory import Memory
from retrieval.pipeline.engine import Engine
from retrieval.rank.meaning import measure_meaning
from retrieval.retriever import Retriever
from retrieval.store.reader import ScopeReader
from retrieval.text.passages import split_passages, with_speaker

_KIND = "consolidated"
_IMPORTANCE = 0.8
_RELATED = 0.45
_LEAST, _MOST = 3, 20
# Greetings resemble each other more than anything else does.
_SMALL_TALK = 0.15
_QUOTED = 5


def find_clusters(retriever: Retriever, scope: str) -> list[list[Memory]]:
    """Each is a memory and its nearest others, none of which has a summary yet.

    A summary with a hidden source is deleted first, because it would keep the old fact alive.
    """
    engine = retriever._engine
    encoder = engine.binding.refresh(engine.database).encoder
    if encoder is None:
        raise ValueError("Consolidating needs an embedder, but this is keywords only.")
    with engine.indexes.current(scope) as (index, _):
        visible = _visible(index)
        free = visible & (index.rows["importance"] > _SMALL_TALK)
        shown = {index.ids[row] for row in np.flatnonzero(visible)}
        waiting = {index.ids[row]: int(index.rows["serial"][row]) for row in np.flatnonzero(free)}
    summaries = [
        one for one in retriever.memories({"metadata.type": _KIND}, scope=scope) if one.derived_from
    ]
    stale = {str(one.id) for one in summaries if not shown.issuperset(one.derived_from)}
    if stale:
        retriever.delete(stale, scope=scope)
    for summary in summaries:
        for name in (str(summary.id), *(() if summary.id in stale else summary.derived_from)):
            waiting.pop(name, None)
    return list(_clusters(engine, scope, sorted(waiting.values()), encoder.unrelated_cosine))


def _visible(index: ScopeIndex) -> Array:
    visible = index.visible(current_instant(), None)
    return index.rows["alive"] if visible is None else visible


def _clusters(
    engine: Engine, name: str, serials: list[int], unrelated: float
) -> Iterator[list[Memory]]:
    taken: set[int] = set()
    seen, free = None, np.empty(0, bool)
    for leader in (serial for serial in serials if serial not in taken):
        # The scope is held for one memory at a time, so that searches go on.
        with engine.indexes.current(name) as (index, scope):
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
    if not free[index.rows["serial"] == serial].any():
        return np.empty(0, np.intp)
    vector = np.frombuffer(scope.vectors([serial])[0], "<f2", scope.dimensions or 0).astype(
        np.float32
    )
    if (meaning := measure_meaning(index, scope, vector, unrelated, exact=False)) is None:
        return np.empty(0, np.intp)
    rows = meaning.nearest(free, _MOST)
    related: Array = rows[meaning.similarity(meaning.cosines(rows)) >= _RELATED]
    return related


def extract(cluster: Sequence[Memory]) -> str:
    """The openings of a few members that differ, in their own words."""
    quoted: list[str] = []
    for memory in cluster:
        opening = with_speaker(
            memory.text[: split_passages(memory.text)[0][1]].strip(), memory.speaker
        )
        if len(quoted) < _QUOTED and not any(are_near_duplicates(opening, one) for one in quoted):
            quoted.append(opening)
    return "\n".join(quoted)


def save_summary(
    retriever: Retriever, scope: str, cluster: Sequence[Memory], text: str
) -> Memory | None:
    """None if a source changed or went while the summary was being written."""
    sources = sorted(str(one.id) for one in cluster)
    try:
        name = retriever.add(
            text,
            scope=scope,
            # Two agents that consolidate at once write one summary.
            id=f"summary-{xxh3_64_hexdigest(chr(0).join(sources).encode())}",
            timestamp=max((one.timestamp for one in cluster if one.timestamp), default=None),
            expires_at=min((one.expires_at for one in cluster if one.expires_at), default=None),
            importance=_IMPORTANCE,
            metadata={"type": _KIND, "source_count": len(cluster)},
            derived_from=sources,
        )
    except UnknownMemoryError:
        return None
    now = {one.id: one.text for one in retriever.memories({"id": {"$in": sources}}, scope=scope)}
    if now != {one.id: one.text for one in cluster}:
        retriever.delete(name, scope=scope)
    return retriever.get(name, scope=scope)
