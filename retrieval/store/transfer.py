"""Move one scope's rows between two stores, whatever their databases and formats."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import TypeVar

from retrieval.errors import StoreError
from retrieval.memory import Stored
from retrieval.store import generations
from retrieval.store.generations import Embedded
from retrieval.store.reader import ScopeReader
from retrieval.store.writer import ScopeWriter

T = TypeVar("T")


def copy_scope(source: ScopeReader, target: ScopeWriter) -> None:
    """Into an empty scope, as one change. Only the generation that is in use goes along."""
    if target.next_serial:
        # Serials are kept, so a scope that has used some must begin a new life.
        target.erase()
        target = ScopeWriter(target.db, target.name, create=True)
    target.take_serials(source.next_serial)
    for page, retired, embedded in _read(source, _contents(source)):
        target.insert(page, retired)
        generations.insert(target, target.generation, embedded)


def hold_the_same(one: ScopeReader, other: ScopeReader) -> bool:
    def contents(scope: ScopeReader) -> Iterator[object]:
        yield scope.retired()
        yield from scope.pages(damaged=True)

    pairs = zip_longest(*(_read(scope, contents(scope)) for scope in (one, other)))
    return all(left == right for left, right in pairs)


def _contents(
    scope: ScopeReader,
) -> Iterator[tuple[list[Stored], dict[int, int], dict[int, Embedded]]]:
    retired = scope.retired()
    for page in scope.pages(damaged=True):
        damaged, embedded = [one for one in page if one.damage], {}
        if scope.dimensions and not damaged:
            derived = zip(
                page, scope.vectors_by_memory(page), scope.tokens_by_memory(page), strict=True
            )
            for one, vectors, tokens in derived:
                if vectors is None or tokens is None:
                    damaged.append(one)
                else:
                    embedded[one.serial] = Embedded(vectors, tokens)
        if damaged:
            raise StoreError(
                f"The scope {scope.name!r} was not copied, because its memory "
                f"{damaged[0].record.id!r} is damaged. See `memsift verify`."
            )
        yield page, retired, embedded


def _read(scope: ScopeReader, parts: Iterable[T]) -> Iterator[T]:
    try:
        yield from parts
    except scope.db.Error as error:
        # The other store's transaction would take this for a failure of its own.
        raise StoreError(
            f"The scope {scope.name!r} cannot be read ({type(error).__name__})."
        ) from None
