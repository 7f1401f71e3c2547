"""Follow the links between memories: supersession and derivation."""

from collections.abc import Collection, Iterable

from retrieval.errors import UnknownMemoryError
from retrieval.memory import Record, Stored
from retrieval.store.reader import ScopeReader


def history(scope: ScopeReader, memory_id: str) -> list[Stored]:
    """Everything linked to the memory by supersession, each before its successors."""
    oldest = scope.by_id([memory_id]).get(memory_id)
    if oldest is None:
        raise UnknownMemoryError(memory_id, scope.name)
    while older := oldest.record.supersedes:
        oldest = scope.by_id([older])[older]
    chain, level = [], [oldest]
    while level:
        chain += level
        level = scope.successors(stored.record.id for stored in level)
    return chain


def derived_from(scope: ScopeReader, sources: Iterable[str], spared: Collection[str]) -> set[str]:
    """The ids derived from `sources`, however indirectly, but not through `spared`."""
    sql = "SELECT serial FROM derivations WHERE scope = ? AND source IN (...)"
    found: set[str] = set()
    while sources:
        serials = {serial for (serial,) in scope.db.select_in(sql, [scope.key], sources)}
        derived = (stored.record.id for stored in scope.by_serial(list(serials)))
        sources = {name for name in derived if name not in spared} - found
        found |= sources
    return found


def check_links(scope: ScopeReader, records: Iterable[Record]) -> None:
    """Raise if one of the written `records` names an unknown memory or closes a cycle."""
    acyclic: set[str] = set()
    for record in records:
        if sources := record.sources:
            if record.id in sources:
                raise ValueError(f"Memory {record.id!r} cannot be derived from itself.")
            if unknown := set(sources) - scope.by_id(sources).keys():
                raise UnknownMemoryError(min(unknown), scope.name, "derived_from")
        walked, older = {record.id}, record.supersedes
        while older is not None and older not in acyclic:
            if older in walked:
                raise ValueError(
                    f"Memory {record.id!r} cannot supersede {record.supersedes!r}: "
                    "that would make a cycle."
                )
            target = scope.by_id([older]).get(older)
            if target is None:
                raise UnknownMemoryError(older, scope.name, "supersedes")
            walked.add(older)
            older = target.record.supersedes
        acyclic |= walked
