"""Read a whole store, and say what is wrong with it."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from retrieval import read
from retrieval.index.segment import Segment
from retrieval.memory import Stored
from retrieval.open_store import OpenStore
from retrieval.store import catalog, generations, links, snapshots
from retrieval.store.reader import ScopeReader
from retrieval.write.writer import Writer

_MOST_PROBLEMS = 100
_MADE_AGAIN = {("vectors",), ("token data",)}


def verify(store: OpenStore) -> dict[str, Any]:
    """`problems` name memories by id, and never quote them. A damaged snapshot costs only time."""
    problems = store.database.check_files()
    count, damaged = 0, []
    with store.database.reading() as db:
        for name in [] if problems else catalog.scope_names(db):
            scope = ScopeReader(db, name)
            count += scope.count()
            faults = islice(
                chain(_faults(scope), links.broken(scope)), _MOST_PROBLEMS - len(problems)
            )
            problems += [f"Scope {name!r}: {one}" for one in faults]
            damaged += [
                (name, one.block) for one in snapshots.read(scope) if not Segment.is_sound(one.data)
            ]
    return {"memories": count, "problems": problems[:_MOST_PROBLEMS], "damaged_snapshots": damaged}


def repair(store: OpenStore, report: dict[str, Any]) -> None:
    """Make again whatever is derived and damaged, by the `report` of `verify`."""
    if report["problems"] and store.database.check_files():
        # Writing to a file whose pages are damaged could spread the damage.
        return
    writer = Writer(store)
    for name in read.scopes(store):
        with store.database.reading() as db:
            damaged = list(_damaged(ScopeReader(db, name))) if report["problems"] else []
        for stored in damaged:
            if stored.damage in _MADE_AGAIN:
                writer.update(name, stored.record.id, {})
        blocks = [block for scope, block in report["damaged_snapshots"] if scope == name]
        writer.save_snapshots(name, blocks)


def _faults(scope: ScopeReader) -> Iterator[str]:
    for stored in _damaged(scope):
        remedy = "--repair mends that" if stored.damage in _MADE_AGAIN else "delete or replace it"
        parts = " and ".join(stored.damage)
        yield f"memory {stored.record.id!r} has damage in its {parts}; {remedy}."
    if orphans := generations.count_orphans(scope):
        yield f"{orphans} row(s) of vectors or token data belong to no memory."


def _damaged(scope: ScopeReader) -> Iterator[Stored]:
    for page in scope.pages(damaged=True):
        yield from (one for one in scope.with_derived_damage(page) if one.damage)
