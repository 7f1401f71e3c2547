"""A field's values as small integers, for filtering without a loop over rows."""

import operator
import sys
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from retrieval.arrays import Array, Table
from retrieval.where import comparable

MISSING = 0
_BYTES_AN_ENTRY = 100
"""What a dict spends on one entry, with its integer."""
_BYTES_A_COLUMN = 2000


class CodedColumn:
    def __init__(self) -> None:
        self.values: list[Any] = [None]
        """The distinct values, by code. A list or an object is kept as its `comparable` key."""
        self._code_of: dict[Hashable, int] = {None: MISSING}
        self._lists_with: dict[Hashable, list[int]] = {}
        """For each element, the codes of the lists that hold it."""
        self._rows = Table(code=np.int32)
        self._sortable = Table(number=np.float64, text=object, is_text=bool)
        self._value_bytes = _BYTES_A_COLUMN

    @property
    def codes(self) -> Array:
        return self._rows["code"]

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._sortable.nbytes + self._value_bytes

    def append(self, values: Iterable[Any]) -> None:
        codes = [self.code(value) for value in values]
        self._rows.append(len(codes), {"code": codes})

    def extend(self, parts: Sequence[tuple[Sequence[str | None], Array]]) -> None:
        """Append rows that are given as some names, and each row's position among them."""
        named = dict.fromkeys(name for names, _ in parts for name in names)
        new = [name for name in named if name not in self._code_of]
        self._code_of.update(zip(new, count(len(self.values))))
        self.values += new
        self._value_bytes += sum(map(sys.getsizeof, new)) + _BYTES_AN_ENTRY * len(new)
        known = self._code_of.__getitem__
        codes = [np.array([*map(known, names)], np.int32).take(at) for names, at in parts]
        self._rows.append(sum(map(len, codes)), {"code": np.concatenate(codes)})

    def code(self, value: Any) -> int:
        key = value if type(value) is str else comparable(value)
        code = self._code_of.setdefault(key, len(self.values))
        if code == len(self.values):
            self.values.append(key if isinstance(value, list | dict) else value)
            self._value_bytes += _deep_size(key) + _BYTES_AN_ENTRY
            if isinstance(value, list):
                self._note_elements(code, key)
        return code

    def one_of(self, values: Iterable[Any], *, in_lists: bool = False) -> Array:
        """in_lists: a row also counts if its value is a list that holds one of `values`."""
        keys = [comparable(one) for one in values]
        codes = [code for key in keys if (code := self._code_of.get(key)) is not None]
        if in_lists and self._lists_with:
            codes += [code for key in set(keys) for code in self._lists_with.get(key, ())]
        mask: Array
        if len(codes) == 1:
            mask = self.codes == codes[0]
        else:
            wanted = np.zeros(len(self.values), bool)
            wanted[codes] = True
            mask = wanted.take(self.codes)
        return mask

    def ordered(self, operation: str, bound: str | float) -> Array:
        """Rows whose value is of the bound's type and compares with it as `operation` says."""
        compare = getattr(operator, operation)
        self._extend_sortable()
        if isinstance(bound, str):
            wanted = compare(self._sortable["text"], bound) & self._sortable["is_text"]
        else:
            numbers = self._sortable["number"]
            wanted = compare(numbers, _as_float(bound))
            # Integers past 2**53 can differ and still round to one float.
            for code in np.flatnonzero(numbers == _as_float(bound)):
                wanted[code] = compare(self.values[code], bound)
        mask: Array = wanted.take(self.codes)
        return mask

    def _note_elements(self, code: int, key: Any) -> None:
        for element in set(key[1]):
            if holders := self._lists_with.get(element):
                holders.append(code)
                self._value_bytes += 12
            else:
                self._lists_with[element] = [code]
                self._value_bytes += sys.getsizeof([code]) + _BYTES_AN_ENTRY // 2

    def _extend_sortable(self) -> None:
        if new := self.values[len(self._sortable) :]:
            columns: dict[str, Any] = {
                "number": [_as_float(v) if type(v) in (int, float) else np.nan for v in new],
                "text": np.array([v if isinstance(v, str) else "" for v in new], object),
                "is_text": [isinstance(v, str) for v in new],
            }
            self._sortable.append(len(new), columns)


def _deep_size(key: object) -> int:
    inner = sum(map(_deep_size, key)) if isinstance(key, tuple | frozenset) else 0
    return sys.getsizeof(key) + inner


def _as_float(number: float) -> float:
    return float(max(-sys.float_info.max, min(number, sys.float_info.max)))
