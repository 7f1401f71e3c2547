"""The snapshots of a search's scopes, seen as one, with a transaction at the same revisions."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar, cast

import numpy as np

from retrieval.core.arrays import Array, Columns, joined, ranges
from retrieval.core.memory import Stored
from retrieval.core.where import Condition
from retrieval.index.snapshot import Snapshot
from retrieval.store.reader import ScopeReader

T = TypeVar("T")

_BULK = 4096


class View:
    """Rows are numbered one scope after another, and so are passages."""

    def __init__(self, snapshots: Sequence[Snapshot], scopes: Sequence[ScopeReader]) -> None:
        self.snapshots, self.scopes = snapshots, scopes
        self.starts, self.passage_starts = [0], [0]
        self.live = 0
        for one in snapshots:
            self.starts.append(self.starts[-1] + one.size)
            self.passage_starts.append(self.passage_starts[-1] + len(one.columns["owner"]))
            self.live += one.live
        self.size = self.starts.pop()
        self.is_split = self.passage_starts.pop() > self.size
        """Whether any memory has several passages. If none has, passages are numbered as rows."""
        self.columns: Columns = snapshots[0].columns
        if len(snapshots) > 1:
            self.columns = _Joined(snapshots, self.starts, self.passage_starts)

    def __iter__(self) -> Iterator[tuple[Snapshot, ScopeReader, int]]:
        """Each scope, with the number of its first row."""
        return zip(self.snapshots, self.scopes, self.starts, strict=True)

    def visible(self, now: int, as_of: int | None) -> Array | None:
        """A mask of the rows that a search may see, or None if that is all of them."""
        masks = [one.visible(now, as_of) for one in self.snapshots]
        if len(masks) == 1:
            return masks[0]
        pairs = zip(self.snapshots, masks, strict=True)
        return joined([one.columns["alive"] if mask is None else mask for one, mask in pairs])

    def matching(self, condition: Condition | None) -> Array:
        """A mask of the live rows that pass a filter."""
        alive = self.columns["alive"]
        if condition is None:
            return alive
        return alive & joined([one.filters.matching(condition, scope) for one, scope, _ in self])

    def overlaps(self, start: int, end: int) -> bool:
        """False if no memory can be dated in this period."""
        return any(start <= one.span[1] and end > one.span[0] for one in self.snapshots)

    def spoken_by(self, speakers: Collection[str]) -> Array:
        return joined([one.speaker.one_of(speakers) for one in self.snapshots])

    def beside(self, rows: Array, side: str, shown: Array | None) -> Array:
        """The "previous" or "next" turns. Where none is in the mask `shown`, the row itself."""
        turns: Array = self.columns[side][rows]
        return turns if shown is None else np.where(shown[turns], turns, rows)

    def passages_of(self, rows: Array) -> tuple[Array, Array]:
        """All their passages, and the position among those at which each row's start."""
        counts = self.columns["passages"][rows]
        return ranges(self.columns["first_passage"][rows], counts), counts.cumsum() - counts

    def ids(self, rows: Array) -> list[str]:
        return self._each(rows, self.starts, lambda one, *own: one.ids(own[-1]))

    def scope_names(self, rows: Array) -> list[str]:
        return self._each(rows, self.starts, lambda _, scope, *own: [scope.name] * len(own[-1]))

    def load(self, rows: Array) -> list[Stored | None]:
        """None stands for a memory that is too damaged to read."""
        return self._each(rows, self.starts, lambda one, *own: one.memories.of(*own))

    def neighbours(
        self, rows: Array, shown: Array | None
    ) -> list[tuple[Stored | None, Stored | None]]:
        """The turns before and after each row, if they are in the mask `shown`."""
        turns = np.concatenate([self.beside(rows, side, shown) for side in ("previous", "next")])
        exists = turns != np.tile(rows, 2)
        loaded = iter(self.load(turns[exists]))
        found = [next(loaded) if one else None for one in exists.tolist()]
        return list(zip(found, found[len(rows) :], strict=False))

    def tokens(self, passages: Array) -> list[bytes | None]:
        """The token data of these passages, or None where the store has none."""
        return self._each(passages, self.passage_starts, lambda one, *own: one.tokens.of(*own))

    def vectors(self, passages: Array) -> Array:
        """Of at least one passage, in a store that has vectors."""
        found = self._each(passages, self.passage_starts, lambda one, *own: one.vectors.of(*own))
        return np.asarray(found)

    def warm_up(self) -> None:
        """Do now what the first searches of its one scope would do bit by bit."""
        [(snapshot, scope, _)], live = self, self.columns["alive"].nonzero()[0]
        snapshot.postings.merge()
        if snapshot.vectors:
            # Every search reads the sample's vectors, which is quicker if they lie together.
            snapshot.vectors.summary(scope, self.columns)
        for rows in (live[at : at + _BULK] for at in range(0, len(live), _BULK)):
            if not snapshot.is_large:
                self.load(rows)
            elif snapshot.vectors:
                self.vectors(self.columns["first_passage"][rows])
            if snapshot.vectors and snapshot.tokens.fits(self.columns):
                self.tokens(self.passages_of(rows)[0])

    def _each(self, items: Array, starts: list[int], read: Callable[..., Sequence[T]]) -> list[T]:
        """Ask each scope about its own rows or passages, and put the answers in `items`' order.

        `read` is given the scope's snapshot, its reader, its columns and its part of the items.
        """
        if len(starts) == 1:
            return cast("list[T]", read(self.snapshots[0], self.scopes[0], self.columns, items))
        owners, answers = np.searchsorted(starts, items, "right") - 1, list[T]()
        for at in np.unique(owners).tolist():
            one, own = self.snapshots[at], items[owners == at] - starts[at]
            answers.extend(read(one, self.scopes[at], one.columns, own))
        return [answers[at] for at in owners.argsort(kind="stable").argsort().tolist()]


class _Joined(dict[str, Array]):
    """The columns of several scopes. Each is joined when it is first asked for."""

    def __init__(self, snapshots: Sequence[Snapshot], rows: list[int], passages: list[int]) -> None:
        self._snapshots = snapshots
        self._starts = {"previous": rows, "next": rows, "owner": rows, "first_passage": passages}

    def __missing__(self, name: str) -> Array:
        parts = [one.columns[name] for one in self._snapshots]
        if starts := self._starts.get(name):
            parts = [part + start for part, start in zip(parts, starts, strict=True)]
        elif name == "serial":
            # Serials break ties, so they must differ between scopes too.
            parts = [part * len(parts) + at for at, part in enumerate(parts)]
        self[name] = column = np.concatenate(parts)
        return column
