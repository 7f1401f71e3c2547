"""Evaluate a `where` condition on one scope's rows."""

import json
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from retrieval.arrays import Array, Table
from retrieval.index.coded import CodedColumn
from retrieval.instants import BEGINNING, NEVER
from retrieval.memory import Record
from retrieval.store.reader import ScopeReader
from retrieval.where import TIME_FIELDS, Condition, Joined, OneOf

_MAX_LOADED_FIELDS = 16


class Filters:
    """A field's column is read from the store when a filter first names it, then kept current."""

    def __init__(self, rows: Table, resident: dict[str, CodedColumn]) -> None:
        self._rows = rows
        self._resident = resident
        self._loaded: dict[str, CodedColumn] = {}

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._loaded.values())

    def append(self, records: Sequence[Record]) -> None:
        for field, column in self._loaded.items():
            stored = field.partition(".")[0]
            column.append([_value(field, getattr(record, stored)) for record in records])

    def matching(self, condition: Condition, scope: ScopeReader) -> Array:
        """A new mask over all rows, dead ones included."""
        if isinstance(condition, Joined):
            mask = np.full(len(self._rows), condition.needs_all)
            combine = np.logical_and if condition.needs_all else np.logical_or
            for part in condition.parts:
                combine(mask, self.matching(part, scope), out=mask)
            return mask
        if isinstance(condition, OneOf):
            if condition.field in TIME_FIELDS:
                found = _in_periods(self._rows[condition.field], condition.values)
            else:
                found = self._column(condition.field, scope).one_of(condition.values)
            return ~found if condition.negated else found
        if condition.field in TIME_FIELDS:
            times = self._rows[condition.field]
            passes: Array = getattr(operator, condition.operator)(times, condition.bound)
            return passes & _known(times)
        return self._column(condition.field, scope).ordered(condition.operator, condition.bound)

    def _column(self, field: str, scope: ScopeReader) -> CodedColumn:
        if field in self._resident:
            return self._resident[field]
        column = self._loaded.pop(field, None)
        if column is None:
            column, stored = CodedColumn(), scope.values(field.partition(".")[0])
            column.append([_value(field, stored.get(at)) for at in self._rows["serial"].tolist()])
            if len(self._loaded) >= _MAX_LOADED_FIELDS:
                del self._loaded[next(iter(self._loaded))]
        self._loaded[field] = column
        return column


def _value(field: str, stored: Any) -> Any:
    """A metadata key is looked up as written first, and then as a path of nested keys."""
    _, is_metadata, key = field.partition(".")
    if not is_metadata or stored is None:
        return stored
    value = json.loads(stored)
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
