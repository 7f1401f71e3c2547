"""Erase what has expired or grown old, in transactions short enough for a busy store."""

from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from retrieval.agent import MemoryApi
from retrieval.api import pages

_AT_ONCE = 2000


def purge(api: MemoryApi, scope: str, turns_older_than: timedelta | None, dry_run: bool) -> int:
    """Returns how many memories went, or would go. What was derived from them stays."""
    now = datetime.now(UTC)
    due: list[dict[str, Any]] = [{"expires_at": {"$lte": now}}]
    if turns_older_than is not None:
        is_turn = {"speaker": {"$ne": None}, "session": {"$ne": None}, "pinned": False}
        due.append(is_turn | {"timestamp": {"$lt": now - turns_older_than}})
    where = {"$or": due}
    read, count = partial(api.memories, where, scope=scope), partial(api.count, where, scope=scope)
    ids = [
        one.id
        for page in pages(read, count)
        for one in page
        if not one.derived_from or (one.expires_at and one.expires_at <= now)
    ]
    if dry_run:
        return len(ids)
    # The filter is tried again as they go, since one may have been pinned or renewed meanwhile.
    parts = ({"id": {"$in": ids[at : at + _AT_ONCE]}} for at in range(0, len(ids), _AT_ONCE))
    return sum(api.delete_where(where | one, scope=scope, keep_derived=True) for one in parts)
