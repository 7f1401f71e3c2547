"""Follow the links between memories: supersession and derivation."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from retrieval.core.memory import Record, Stored
from retrieval.errors import UnknownMemoryError
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import column_in


def history(scope: ScopeReader, memory_id: str) -> list[Stored]:
    """Everything linked to the memory by supersession, each before its successors."""
    ancestors = list(_ancestors(scope, memory_id))
    if not ancestors:
        raise UnknownMemoryError(memory_id, scope.name)
    chain: dict[str, None] = {}
    level = ancestors[-1:]
    while level:
        chain |= dict.fromkeys(level)
        successors = (one.record.id for one in scope.successors(level, damaged=True))
        level = [name for name in successors if name not in chain]
    sound = scope.by_id(chain)
    return [sound[name] for name in chain if name in sound]


def derived_from(scope: ScopeReader, sources: Iterable[str], spared: Collection[str]) -> set[str]:
    """The ids derived from `sources`, however indirectly, but not through `spared`."""
    sql = "SELECT serial FROM derivations WHERE scope = ? AND source IN (...)"
    found, level = set[str](), set(sources)
    while level:
        serials = {at for (at,) in scope.rows_in(sql, scope.keys_of(level))}
        derived = (
            one.record.id
            for one in scope.by_serial(sorted(serials), damaged=True)
            # What a damaged memory rests on is known only by the keys.
            if "fields" in one.damage or not level.isdisjoint(one.record.sources)
        )
        level = {name for name in derived if name not in spared} - found
        found |= level
    return found


def check_sources(scope: ScopeReader, records: Iterable[Record]) -> None:
    """Raise if one of the written `records` is derived from itself or from an unknown memory."""
    sources: set[str] = set()
    for record in records:
        if record.id in record.sources:
            raise ValueError(f"Memory {record.id!r} cannot be derived from itself.")
        sources.update(record.sources)
    if unknown := sources - _predecessors(scope, sources).keys():
        raise UnknownMemoryError(min(unknown), scope.name, "derived_from")


def check_supersession(
    scope: ScopeReader, records: Mapping[str, Record], before: Mapping[str, Stored]
) -> None:
    """Raise if one of the written `records` supersedes an unknown memory or closes a cycle.

    `before` has what those of them that were replaced used to be.
    """
    links = {
        name: record.supersedes
        for name, record in records.items()
        if record.supersedes
        if name not in before or before[name].record.supersedes != record.supersedes
    }
    known = _predecessors(scope, set(links.values()))
    if unknown := next((older for older in links.values() if older not in known), None):
        raise UnknownMemoryError(unknown, scope.name, "supersedes")
    # Stored links have no cycle, and lead only to stored memories. So a cycle either lies among
    # the new links, or passes through a stored memory that has a successor and a new link.
    closing = next(_in_cycles(links), None)
    relinked = scope.successors((name for name in links if name in before), damaged=True)
    for name in dict.fromkeys(one.record.supersedes or "" for one in relinked):
        if closing is None and name in _ancestors(scope, links[name]):
            closing = name
    if closing is not None:
        older = links[closing]
        raise ValueError(f"Memory {closing!r} cannot supersede {older!r}: that would make a cycle.")


def broken(scope: ScopeReader) -> Iterator[str]:
    """What is wrong with the scope's stored links, a sentence for each."""
    links: dict[str, str] = {}
    for page in scope.pages(damaged=True):
        records = [one.record for one in page]
        pairs = [(one.id, one.supersedes) for one in records if one.supersedes]
        links.update(pairs)
        pairs += ((one.id, source) for one in records for source in one.sources)
        known = _predecessors(scope, {target for _, target in pairs})
        for name, target in pairs:
            if target not in known:
                yield f"memory {name!r} links to {target!r}, which does not exist."
    for name in _in_cycles(links):
        yield f"memory {name!r} supersedes itself, by way of a cycle."


def _predecessors(scope: ScopeReader, ids: set[str]) -> dict[str, str | None]:
    """For those of `ids` that exist, what each supersedes. No text is read."""
    sql = f"SELECT id, supersedes FROM {scope.db.whole('memories')} WHERE scope = ? "
    sql += f"AND {column_in(scope.db.format, 'id_key')} IN (...)"
    alike = scope.rows_in(sql, scope.keys_of(ids))
    return {name: older for name, older in alike if name in ids}


def _ancestors(scope: ScopeReader, name: str | None) -> Iterator[str]:
    """The memory, what it supersedes, and so on. It ends even where the links are damaged."""
    seen = set()
    while name and _is_name(name) and name not in seen and (found := _predecessors(scope, {name})):
        seen.add(name)
        yield name
        name = found.get(name)


def _in_cycles(links: Mapping[str, str]) -> Iterator[str]:
    """One memory of each cycle."""
    reached_from: dict[str, str] = {}
    for start in links:
        name = start
        while name in links and name not in reached_from:
            reached_from[name], name = start, links[name]
        if reached_from.get(name) == start:
            yield name


def _is_name(value: object) -> bool:
    """False for damaged text, which the database's driver would refuse."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value
