"""Find clusters of related memories, and keep one summary for each."""

from collections.abc import Sequence

from xxhash import xxh3_64_hexdigest

from retrieval.agent import MemoryApi
from retrieval.core.memory import Memory
from retrieval.errors import UnknownMemoryError
from retrieval.text.passages import split_passages, with_speaker
from retrieval.text.sameness import statement

_KIND = "consolidated"
_IMPORTANCE = 0.8
_QUOTED = 5


def unsummarised_clusters(retriever: MemoryApi, scope: str) -> list[list[Memory]]:
    """A summary with a hidden source is deleted first, because it would keep the old fact alive."""
    marked = retriever.memories({"metadata.type": _KIND}, scope=scope)
    summaries = [one for one in marked if one.derived_from]
    sources = [name for one in summaries for name in one.derived_from]
    shown = {one.id for one in retriever.visible(sources, scope=scope)}
    stale = {str(one.id) for one in summaries if not shown.issuperset(one.derived_from)}
    if stale:
        retriever.delete(stale, scope=scope)
    sound = (one for one in summaries if one.id not in stale)
    done = [name for one in sound for name in (str(one.id), *one.derived_from)]
    return retriever.clusters(exclude=done, scope=scope)


def extract(cluster: Sequence[Memory]) -> str:
    """The openings of a few members that differ, in their own words."""
    quoted: list[str] = []
    for memory in cluster:
        _, end = split_passages(memory.text)[0]
        opening = with_speaker(memory.text[:end].strip(), memory.speaker)
        if len(quoted) < _QUOTED and statement(opening) not in map(statement, quoted):
            quoted.append(opening)
    return "\n".join(quoted)


def save_summary(
    retriever: MemoryApi, scope: str, cluster: Sequence[Memory], text: str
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
