"""A field's values as small integers, for filtering without a loop over rows."""

import operator
import sys
from collections.abc import Hashable, Iterable
from copy import copy
from typing import Any

import numpy as np

from retrieval.core.arrays import Array, appended
from retrieval.core.where import comparable

MISSING = 0
_BYTES_AN_ENTRY = 100
"""What a dict spends on one entry, with its integer."""
_BYTES_A_COLUMN = 2000


class CodedColumn:
    """Its codes never change. The values are shared with the columns that extend it."""

    def __init__(self) -> None:
        self.codes: Array = np.empty(0, np.int32)
        self.values: list[Any] = [None]
        """The distinct values, by code. A list or an object is kept as its `comparable` key."""
        self._code_of: dict[Hashable, int] = {None: MISSING}
        self._lists_with: dict[Hashable, list[int]] = {}
        """For each element, the codes of the lists that hold it."""
        self._sortable: tuple[Array, Array] = np.empty(0), np.empty(0, object)
        """The values as numbers and as texts, as far as an ordered comparison has needed them."""
        self._value_bytes = _BYTES_A_COLUMN

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + 2 * self._sortable[0].nbytes + self._value_bytes

    def extended(self, values: Iterable[Any], positions: Array | None = None) -> "CodedColumn":
        """With a row for each value, or else for each of these positions among the values."""
        new = copy(self)
        codes = np.array([new._code(value) for value in values], np.int32)
        codes = codes if positions is None else codes.take(positions)
        new.codes = appended(self.codes, codes, len(codes))
        return new

    def one_of(self, values: Iterable[Any], *, in_lists: bool = False) -> Array:
        """in_lists: a row also counts if its value is a list that holds one of `values`."""
        keys = [comparable(one) for one in values]
        codes = [code for key in keys if (code := self._code_of.get(key)) is not None]
        if in_lists and self._lists_with:
            codes += [code for key in set(keys) for code in self._lists_with.get(key, ())]
        return self.having(codes)

    def having(self, codes: list[int] | Array) -> Array:
        """A mask of the rows with one of these codes."""
        if len(codes) == 1:
            mask: Array = self.codes == codes[0]
            return mask
        wanted = np.zeros(len(self.values), bool)
        wanted[codes] = True
        return wanted.take(self.codes)

    def ordered(self, operation: str, bound: str | float) -> Array:
        """Rows whose value is of the bound's type and compares with it as `operation` says."""
        compare, (numbers, texts) = getattr(operator, operation), self._sortable
        if new := self.values[len(numbers) :]:
            numbers = np.append(numbers, [_as_float(value) for value in new])
            texts = np.append(texts, np.array([v if type(v) is str else None for v in new], object))
            self._sortable = numbers, texts
        if isinstance(bound, str):
            wanted = np.not_equal(texts, np.array(None))
            wanted[wanted] = compare(texts[wanted], bound)
        else:
            wanted = compare(numbers, _as_float(bound))
            # Integers past 2**53 can differ and still round to one float.
            for code in np.flatnonzero(numbers == _as_float(bound)):
                wanted[code] = compare(self.values[code], bound)
        return self.having(wanted.nonzero()[0])

    def _code(self, value: Any) -> int:
        key: Any = value if type(value) is str else comparable(value)
        if (code := self._code_of.get(key)) is None:
            # The value is listed first, because a search in another thread may look its code up.
            self.values.append(key if isinstance(value, list | dict) else value)
            code = self._code_of[key] = len(self.values) - 1
            self._value_bytes += _deep_size(key) + _BYTES_AN_ENTRY
            for element in set(key[1]) if isinstance(value, list) else ():
                holders = self._lists_with.setdefault(element, [])
                self._value_bytes += 12 if holders else _BYTES_AN_ENTRY + 20
                holders.append(code)
        return code


def _deep_size(key: object) -> int:
    inner = sum(map(_deep_size, key)) if isinstance(key, tuple | frozenset) else 0
    return sys.getsizeof(key) + inner


def _as_float(value: Any) -> float:
    """NaN, which passes no comparison, for anything but a number."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(max(-sys.float_info.max, min(value, sys.float_info.max))) if is_number else np.nan
