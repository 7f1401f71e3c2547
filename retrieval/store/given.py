"""Which sentences of which memories a conversation has had in its prompts."""

from collections import defaultdict
from collections.abc import Mapping

from retrieval.store.items import key_of
from retrieval.store.reader import ScopeReader

Key = tuple[str, str]
"""A memory's scope and id."""
PLACES = 1 << 16
"""The low bits of a row's `session` say where a sentence ends, and the others hash its name."""
_OF_SESSION = "FROM given WHERE scope = ? AND session >= ? AND session <= ?"


def read(scope: ScopeReader, session: str) -> dict[Key, set[int]]:
    ends = defaultdict[int, set[int]](set)
    if scope.db.format > 2:
        for serial, key in scope.rows(f"SELECT serial, session {_OF_SESSION}", *_range(session)):
            ends[serial].add(key % PLACES)
    return {(scope.name, one.record.id): ends[one.serial] for one in scope.by_serial(sorted(ends))}


def write(scope: ScopeReader, session: str, new: Mapping[Key, set[int]], is_afresh: bool) -> None:
    if is_afresh:
        scope.execute(f"DELETE {_OF_SESSION}", [_range(session)])
    had, first = read(scope, session), _range(session)[0]
    rows = [
        (stored.serial, first + end)
        for name, stored in scope.by_id(name for own, name in new if own == scope.name).items()
        for end in new[scope.name, name].difference(had.get((scope.name, name), ()))
    ]
    scope.insert_rows("given", ["serial", "session"], rows)


def _range(session: str) -> tuple[int, int]:
    return (first := key_of(session) & -PLACES), first + PLACES - 1
