"""Evaluate a `where` condition on one scope's rows."""

import json
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from retrieval.core.arrays import Array, Columns
from retrieval.core.instants import BEGINNING, NEVER
from retrieval.core.memory import Record
from retrieval.core.where import MAX_SUBSTRINGS, TEXT_HAS, TIME_FIELDS, Condition, Joined, OneOf
from retrieval.index.coded import CodedColumn
from retrieval.store.reader import ScopeReader

_Coded = dict[str, CodedColumn]

_DEFAULT_ROOM = 256 << 20
_TEXT_HASH = "text.hash"
_TEXT_HASHES = 1 << 14


class Filters:
    """A field's column is read from the store when a filter first names it. The snapshot's
    successors then keep it current. Beyond `room` bytes, the least recently used are dropped."""

    def __init__(self, rows: Columns, resident: _Coded, room: int = _DEFAULT_ROOM) -> None:
        self._rows, self._resident = rows, resident
        self._loaded: _Coded = {}
        """The last used come last. It is replaced and never changed, as threads share it."""
        self.room, self.nbytes = room, 0

    def extended(self, rows: Columns, resident: _Coded, added: Sequence[Record]) -> "Filters":
        """For the next snapshot."""
        # All the metadata columns share one parse of each record.
        new, parse, loaded = Filters(rows, resident, self.room), lru_cache(None)(json.loads), {}
        for field, column in self._loaded.items():
            stored = map(operator.attrgetter(field.partition(".")[0]), added)
            loaded[field] = column.extended(_value(field, one, parse) for one in stored)
        new._keep(loaded)
        return new

    def matching(self, condition: Condition, scope: ScopeReader) -> Array:
        """A new mask over all rows, dead ones included."""
        if isinstance(condition, Joined):
            mask = np.full(len(self._rows["serial"]), condition.needs_all)
            combine = np.logical_and if condition.needs_all else np.logical_or
            for part in condition.parts:
                combine(mask, self.matching(part, scope), out=mask)
            return mask
        if condition.field in TIME_FIELDS:
            times = self._rows[condition.field]
            if isinstance(condition, OneOf):
                found = _in_periods(times, condition.values)
                return ~found if condition.negated else found
            passes: Array = getattr(operator, condition.operator)(times, condition.bound)
            return passes & _known(times)
        column = self._column(condition.field, scope)
        if isinstance(condition, OneOf):
            found = column.one_of(condition.values, in_lists=condition.in_lists)
            return ~found if condition.negated else found
        return column.ordered(condition.operator, condition.bound)

    def _column(self, field: str, scope: ScopeReader) -> CodedColumn:
        if field in self._resident:
            return self._resident[field]
        if (column := self._loaded.get(field)) is None:
            column = CodedColumn().extended(_read(field, scope, self._rows["serial"].tolist()))
        others = {name: one for name, one in self._loaded.items() if name != field}
        self._keep(others | {field: column})
        return column

    def _keep(self, loaded: _Coded) -> None:
        # Every write extends every column, and few substrings are ever asked for again.
        for field in [one for one in loaded if one.startswith(TEXT_HAS)][:-MAX_SUBSTRINGS]:
            del loaded[field]
        nbytes = sum(column.nbytes for column in loaded.values())
        while nbytes > self.room and len(loaded) > 1:
            nbytes -= loaded.pop(next(iter(loaded))).nbytes
        self._loaded, self.nbytes = loaded, nbytes


def may_say(texts: Iterable[str]) -> Condition:
    """Passes every memory with one of these texts, and by chance a few others.

    The hashes that it compares are short, so that their column stays small in any scope.
    """
    return OneOf(_TEXT_HASH, tuple(_value(_TEXT_HASH, one) for one in texts), negated=False)


def matching_ids(condition: Condition, scope: ScopeReader) -> list[str]:
    """The ids that pass, read from the store alone. A write cannot use an index, which may lag."""
    ids = scope.values("id")
    columns = {"serial": list(ids)}
    for field, missing in (("timestamp", BEGINNING), ("expires_at", NEVER)):
        times = scope.values(field)
        columns[field] = [times.get(serial, missing) for serial in ids]
    rows = {name: np.array(values, np.int64) for name, values in columns.items()}
    passing = rows["serial"][Filters(rows, {}).matching(condition, scope)]
    return [ids[serial] for serial in passing.tolist()]


def _read(field: str, scope: ScopeReader, serials: Sequence[int]) -> Iterable[Any]:
    if field.startswith(TEXT_HAS):
        # The texts are read a page at a time, because together they may not fit in memory.
        sound = (o for page in scope.pages(damaged=True) for o in page if "text" not in o.damage)
        having = {one.serial for one in sound if _value(field, one.record.text)}
        return map(having.__contains__, serials)
    stored = scope.values(field.partition(".")[0])
    return (_value(field, stored.get(at)) for at in serials)


def _value(field: str, stored: Any, parse: Any = json.loads) -> Any:
    """A metadata key is looked up as written first, and then as a path of nested keys."""
    if stored is None:
        return None
    if field == _TEXT_HASH:
        return xxh3_64_intdigest(" ".join(stored.casefold().split()).encode()) % _TEXT_HASHES
    if field.startswith(TEXT_HAS):
        return field.removeprefix(TEXT_HAS) in stored.casefold()
    if field == "tags":
        return parse(stored)
    _, is_metadata, key = field.partition(".")
    if not is_metadata:
        return stored
    value = parse(stored)
    if key in value:
        return value[key]
    for step in key.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _known(times: Array) -> Array:
    known: Array = (times != BEGINNING) & (times != NEVER)
    return known


def _in_periods(times: Array, periods: Sequence[tuple[int, int] | None]) -> Array:
    spans = np.array([period for period in periods if period], np.int64).reshape(-1, 2)
    begun = np.searchsorted(np.sort(spans[:, 0]), times, side="right")
    ended = np.searchsorted(np.sort(spans[:, 1]), times, side="left")
    inside: Array = begun > ended
    return inside | ~_known(times) if None in periods else inside
