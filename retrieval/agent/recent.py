"""The latest memories that still hold."""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from retrieval.api import MemoryApi, Where
from retrieval.memory import Memory


def recent_memories(
    api: MemoryApi, scopes: Sequence[str], limit: int, where: Where
) -> list[Memory]:
    """Newest first, with the undated last. Superseded and expired memories are left out."""

    def visible(scope: str) -> Iterator[Memory]:
        size = 2 * limit
        for offset in count(0, size):
            page = api.memories(where, size, offset, scope=scope, newest_first=True)
            yield from api.visible([str(one.id) for one in page], scope=scope)
            if len(page) < size:
                return

    found = [one for scope in scopes for one in islice(visible(scope), limit)]
    found.sort(key=lambda one: (one.timestamp is not None, one.timestamp), reverse=True)
    return found[:limit]
