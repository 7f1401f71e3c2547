"""The latest memories that still hold."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from retrieval.agent import MemoryApi
from retrieval.api import Where, pages
from retrieval.core.memory import Memory


def recent_memories(
    api: MemoryApi, scopes: Sequence[str], limit: int, where: Where
) -> list[Memory]:
    """Newest first, with the undated last. Superseded and expired memories are left out."""

    def visible(scope: str) -> Iterator[Memory]:
        read = partial(api.memories, where, scope=scope, newest_first=True)
        for page in pages(read, partial(api.count, where, scope=scope), 2 * limit):
            yield from api.visible([str(one.id) for one in page], scope=scope)

    found = [one for scope in scopes for one in islice(visible(scope), limit)]
    found.sort(key=lambda one: (one.timestamp is not None, one.timestamp), reverse=True)
    return found[:limit]
