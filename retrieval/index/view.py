"""The scopes of one search, seen as one. Their rows are numbered one scope after another."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from retrieval.arrays import Array, joined
from retrieval.index.cache import Held
from retrieval.memory import Stored
from retrieval.where import Condition

T = TypeVar("T")


class View:
    """It may be used only while the scopes are held."""

    def __init__(self, held: Sequence[Held]) -> None:
        self.indexes, self.scopes = [one for one, _ in held], [one for _, one in held]
        *self.starts, self.size = accumulate((len(one.rows) for one in self.indexes), initial=0)
        self.live = sum(one.live for one in self.indexes)
        self.columns: Mapping[str, Array] = held[0][0].rows if len(held) == 1 else _Joined(self)

    @property
    def span(self) -> tuple[int, int]:
        """No timestamp is earlier than the first of these, or later than the second."""
        return min(one.span[0] for one in self.indexes), max(one.span[1] for one in self.indexes)

    def visible(self, now: int, as_of: int | None) -> Array | None:
        """A mask of the rows that a search may see, or None if that is all of them."""
        masks = [index.visible(now, as_of) for index in self.indexes]
        if len(masks) == 1:
            return masks[0]
        pairs = zip(self.indexes, masks, strict=True)
        return np.concatenate([one.rows["alive"] if mask is None else mask for one, mask in pairs])

    def matching(self, condition: Condition) -> Array:
        pairs = zip(self.indexes, self.scopes, strict=True)
        return joined([index.matching(condition, scope) for index, scope in pairs])

    def spoken_by(self, speakers: Collection[str]) -> Array:
        return joined([index.speaker.one_of(speakers) for index in self.indexes])

    def locate(self, row: int) -> tuple[int, int]:
        """Which of the scopes the row is in, and its number there."""
        at = bisect_right(self.starts, row) - 1
        return at, row - self.starts[at]

    def each(self, rows: Array, call: Callable[..., Array], *beside: Array) -> Array:
        """Calls `call(scope's position, its own rows)`, and puts the answers in `rows`' order.

        `call` also gets its part of each array in `beside`, which have a value for each row.
        """
        if len(self.indexes) == 1:
            return call(0, rows, *beside)
        owners, found = np.searchsorted(self.starts, rows, "right") - 1, []
        for at in np.unique(owners).tolist() or [0]:
            own = owners == at
            found.append(call(at, rows[own] - self.starts[at], *[one[own] for one in beside]))
        return np.concatenate(found).take(owners.argsort(kind="stable").argsort(), axis=0)

    def listed(self, rows: Array, call: Callable[..., list[T]], *beside: Array) -> list[T]:
        """As `each`, for answers that are lists."""
        if len(self.indexes) == 1:
            return call(0, rows, *beside)
        return list(self.each(rows, lambda *own: np.fromiter(call(*own), object), *beside))

    def ids(self, rows: Array) -> list[str]:
        return self.listed(rows, lambda at, own: self.indexes[at].ids.of(own))

    def scope_names(self, rows: Array) -> list[str]:
        return self.listed(rows, lambda at, own: [self.scopes[at].name] * len(own))

    def load(self, rows: Array) -> list[Stored | None]:
        """None stands for a memory that is too damaged to read."""

        def read(at: int, own: Array) -> list[Stored | None]:
            serials = self.indexes[at].rows["serial"].take(own).tolist()
            found = {one.serial: one for one in self.scopes[at].by_serial(serials)}
            return [found.get(serial) for serial in serials]

        return self.listed(rows, read)

    def tokens(self, rows: Array, passage_numbers: Array) -> list[bytes | None]:
        """The token data of one passage of each row, or None where the store has none."""

        def read(at: int, own: Array, numbers: Array) -> list[bytes | None]:
            return self.indexes[at].tokens.read(self.scopes[at], own, numbers)

        return self.listed(rows, read, passage_numbers)

    def find(self, memory_id: str) -> tuple[int, Stored] | None:
        """The row and the memory with this id, from the first scope that has one."""
        for index, scope, start in zip(self.indexes, self.scopes, self.starts, strict=True):
            if stored := scope.by_id([memory_id]).get(memory_id):
                is_it = (index.rows["serial"] == stored.serial) & index.rows["alive"]
                return start + int(is_it.argmax()), stored
        return None


class _Joined(dict[str, Array]):
    """The columns of several scopes. Each is joined when it is first asked for."""

    def __init__(self, view: View) -> None:
        self._tables, self._starts = [one.rows for one in view.indexes], view.starts

    def __missing__(self, name: str) -> Array:
        parts: list[Any] = [table[name] for table in self._tables]
        if name in ("previous", "next"):
            parts = [part + start for part, start in zip(parts, self._starts, strict=True)]
        elif name == "serial":
            # Serials break ties, so they must differ between scopes too.
            parts = [part * len(parts) + at for at, part in enumerate(parts)]
        self[name] = column = np.concatenate(parts)
        return column
