"""Read a whole store, and say what is wrong with it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from retrieval.core.memory import Stored
from retrieval.engine.open_store import OpenStore
from retrieval.index.segment import Segment
from retrieval.store import catalog, checks, links, saved_blocks
from retrieval.store.reader import ScopeReader
from retrieval.store.scope_writer import ScopeWriter
from retrieval.write.writer import Writer

_MOST_PROBLEMS = 100
_EMBEDDED_AGAIN = {("vectors",), ("token data",)}
_MADE_AGAIN = {*_EMBEDDED_AGAIN, ("bookkeeping",)}


def verify(store: OpenStore) -> dict[str, Any]:
    """`problems` name memories by id, and never quote them. Damaged analysis costs only time."""
    problems = store.database.check_files()
    count, damaged = 0, []
    with store.database.reading() as db:
        names = [] if problems else catalog.all_scope_names(db)
        problems = problems or list(checks.of_store(db))
        for name in names:
            scope = ScopeReader(db, name)
            count += scope.count()
            faults = islice(_faults(scope), _MOST_PROBLEMS - len(problems))
            problems += [f"Scope {name!r}: {one}" for one in faults]
            blocks = saved_blocks.read(scope)
            damaged += [(name, one.block) for one in blocks if not Segment.is_sound(one.data)]
    return {"memories": count, "problems": problems[:_MOST_PROBLEMS], "damaged_snapshots": damaged}


def repair(store: OpenStore, report: dict[str, Any]) -> None:
    """Make again whatever is derived and damaged, by the `report` of `verify`."""
    if report["problems"] and store.database.check_files():
        # Writing to a file whose pages are damaged could spread the damage.
        return
    writer = Writer(store)
    with store.database.reading() as db:
        names = catalog.all_scope_names(db)
    for name in names:
        with store.database.reading() as db:
            is_faulty = report["problems"] and any(_faults(ScopeReader(db, name)))
        if is_faulty or any(scope == name for scope, _ in report["damaged_snapshots"]):
            for memory_id in writer.remove(name, _mend):
                writer.update(name, memory_id, {})
        writer.save_snapshots(name)


def _mend(scope: ScopeWriter) -> list[str]:
    """Returns the ids of the memories that must be embedded again."""
    checks.mend(scope)
    damaged = list(_damaged(scope))
    scope.mend([one for one in damaged if one.damage not in _EMBEDDED_AGAIN])
    return [one.record.id for one in damaged if one.damage in _EMBEDDED_AGAIN]


def _faults(scope: ScopeReader) -> Iterator[str]:
    for stored in _damaged(scope):
        # Only after a repair is a memory whose id is damaged found by the id that is named here.
        is_derived = stored.damage in _MADE_AGAIN
        remedy = checks.REPAIR if is_derived else "delete or replace it after --repair"
        parts = " and ".join(stored.damage)
        yield f"memory {stored.record.id!r} has damage in its {parts}; {remedy}."
    yield from checks.of_scope(scope)
    yield from links.broken(scope)


def _damaged(scope: ScopeReader) -> Iterator[Stored]:
    for page in scope.pages(damaged=True):
        page = checks.with_unlisted(scope, scope.with_derived_damage(page))
        yield from (one for one in page if one.damage)
