"""A field's values as small integers, for filtering without a loop over rows."""

import operator
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from retrieval.arrays import Array, Table
from retrieval.where import comparable

MISSING = 0


class CodedColumn:
    def __init__(self) -> None:
        self.values: list[Any] = [None]
        """The distinct values, by code."""
        self._code_of: dict[Hashable, int] = {None: MISSING}
        self._rows = Table(code=np.int32)
        self._sortable = Table(number=np.float64, text=object, is_text=bool)
        self._value_bytes = 0

    @property
    def codes(self) -> Array:
        return self._rows["code"]

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._sortable.nbytes + self._value_bytes

    def append(self, values: Sequence[Any]) -> None:
        self._rows.append(len(values), {"code": [self.code(value) for value in values]})

    def extend(self, parts: Iterable[tuple[Sequence[Any], Array]]) -> None:
        """Append rows that are given as some values, and each row's position among them."""
        codes = [np.array(list(map(self.code, values)), np.int32).take(at) for values, at in parts]
        self._rows.append(sum(map(len, codes)), {"code": np.concatenate(codes)})

    def code(self, value: Any) -> int:
        key = value if type(value) is str else comparable(value)
        code = self._code_of.setdefault(key, len(self.values))
        if code == len(self.values):
            self.values.append(value)
            self._value_bytes += sys.getsizeof(value) + 64
        return code

    def one_of(self, values: Iterable[Any]) -> Array:
        codes = [code for one in values if (code := self._code_of.get(comparable(one))) is not None]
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

    def _extend_sortable(self) -> None:
        if new := self.values[len(self._sortable) :]:
            columns: dict[str, Any] = {
                "number": [_as_float(v) if type(v) in (int, float) else np.nan for v in new],
                "text": np.array([v if isinstance(v, str) else "" for v in new], object),
                "is_text": [isinstance(v, str) for v in new],
            }
            self._sortable.append(len(new), columns)


def _as_float(number: float) -> float:
    return float(max(-sys.float_info.max, min(number, sys.float_info.max)))
