"""Read a `where` mapping into a checked tree of conditions."""

import numbers
from collections.abc import Hashable, Mapping
from datetime import tzinfo
from typing import Any, NamedTuple

from retrieval.core.instants import parse_period
from retrieval.core.memory import MEMORY_TYPES
from retrieval.core.validation import (
    MAX_NESTING,
    MAX_TEXT_CHARACTERS,
    check_json,
    check_name,
    check_tags,
    suggest,
)

MAX_FILTER_VALUES = 100_000
MAX_SUBSTRINGS = 32
"""In one filter. Each takes a pass over all the texts of a scope."""

TEXT_HAS = "text.has "
"""Followed by a case-folded substring, it names a field that says whether the text has it."""
TIME_FIELDS = ("timestamp", "expires_at")
_TEXT_FIELDS = ("id", "text", "speaker", "session", "type", "supersedes")
_FIELDS = (*_TEXT_FIELDS, *TIME_FIELDS, "importance", "tags", "pinned", "metadata.<key>")
_ORDERINGS = {"$gt": "gt", "$gte": "ge", "$lt": "lt", "$lte": "le"}
_ON_LISTS = ("$contains", "$all")
_OPERATORS = ("$eq", "$ne", "$in", "$nin", *_ON_LISTS, *_ORDERINGS)


class OneOf(NamedTuple):
    """The field is one of `values`, or none of them. Time values are (first, last) periods."""

    field: str
    values: tuple[Any, ...]
    negated: bool
    in_lists: bool = False
    """A list also counts if one of its elements is among the values."""


class Ordered(NamedTuple):
    """The field compares with `bound` as `operator` (gt, ge, lt or le) says."""

    field: str
    operator: str
    bound: str | float


class Joined(NamedTuple):
    """All of the parts hold, or at least one."""

    parts: tuple["Condition", ...]
    needs_all: bool


Condition = OneOf | Ordered | Joined


def comparable(value: Any) -> Hashable:
    """A key under which JSON values are equal only if their types are: True is not 1."""
    if isinstance(value, bool):
        return ("bool", value)
    if isinstance(value, list):
        return ("list", tuple(map(comparable, value)))
    if isinstance(value, dict):
        return ("dict", frozenset((key, comparable(inner)) for key, inner in value.items()))
    key: Hashable = value
    return key


def parse_where(where: object, zone: tzinfo) -> Condition | None:
    """None when nothing is filtered. Naive times and dates are in `zone`."""
    return None if where is None or where == {} else _Parser(zone).clause(where, 0)


def parse_restriction(where: object, zone: tzinfo) -> Condition:
    """As `parse_where`, for a call that must not act on everything by mistake."""
    if (condition := parse_where(where, zone)) is None or _is_always(condition):
        raise ValueError(
            "where is empty, or has an empty part that lets every memory pass. "
            "To delete a whole scope, use erase."
        )
    return condition


def _is_always(condition: Condition) -> bool:
    if isinstance(condition, Joined):
        return (all if condition.needs_all else any)(map(_is_always, condition.parts))
    return isinstance(condition, OneOf) and condition.negated and not condition.values


class _Parser:
    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._size = self._substrings = 0

    def clause(self, where: object, depth: int) -> Condition:
        if not isinstance(where, Mapping):
            raise TypeError(f"where must be a mapping of fields, not {type(where).__name__}.")
        if depth > MAX_NESTING:
            raise ValueError(f"where is nested more than {MAX_NESTING} levels deep.")
        self._count(1)
        parts: list[Condition] = []
        for field, test in where.items():
            if field in ("$and", "$or"):
                clauses = (self.clause(inner, depth + 1) for inner in self._list(test, field))
                parts.append(Joined(tuple(clauses), needs_all=field == "$and"))
                continue
            is_metadata = isinstance(field, str) and field.startswith("metadata.")
            if field not in _FIELDS and not is_metadata:
                raise ValueError(f"where has no field {field!r}. {suggest(field, _FIELDS)}")
            tests = test if isinstance(test, Mapping) else {"$eq": test}
            if not tests:
                raise ValueError(f"where gives no operator for {field}.")
            parts += [self._test(field, operator, value) for operator, value in tests.items()]
        return parts[0] if len(parts) == 1 else Joined(tuple(parts), needs_all=True)

    def _test(self, field: str, operator: str, value: Any) -> Condition:
        if operator not in _OPERATORS:
            raise ValueError(f"where has no operator {operator!r}. {suggest(operator, _OPERATORS)}")
        if (field, operator) == ("text", "$contains"):
            self._substrings += 1
            if self._substrings > MAX_SUBSTRINGS:
                raise ValueError(f"where has more than {MAX_SUBSTRINGS} substrings of text.")
            substring = check_name(value, "$contains on text", MAX_TEXT_CHARACTERS).casefold()
            return OneOf(TEXT_HAS + substring, (True,), negated=False)
        if operator in _ON_LISTS:
            if field != "tags" and not field.startswith("metadata."):
                uses = "text, " * (operator == "$contains") + "tags and lists in metadata"
                raise TypeError(f"{operator} is for {uses}, not {field}.")
            values = self._list(value, operator) if operator == "$all" else [value]
            return Joined(tuple(self._among(field, [one], False) for one in values), needs_all=True)
        if operator in ("$in", "$nin"):
            return self._among(field, self._list(value, operator), operator == "$nin")
        if operator in ("$eq", "$ne"):
            whole = _whole_tags(value) if field == "tags" else self._value(field, value)
            return OneOf(field, (whole,), negated=operator == "$ne")
        if field in ("tags", "pinned"):
            raise TypeError(f"{field} has no order, so {operator} cannot be used on it.")
        bound = self._value(field, value)
        if field in TIME_FIELDS and bound is not None:
            bound = bound[1] if operator in ("$gt", "$lte") else bound[0]
        if isinstance(bound, bool) or not isinstance(bound, str | int | float):
            raise TypeError(f"{operator} on {field} needs a number or a string, not {value!r}.")
        return Ordered(field, _ORDERINGS[operator], bound)

    def _among(self, field: str, values: list[Any], negated: bool) -> OneOf:
        checked = tuple(self._value(field, one) for one in values)
        return OneOf(field, checked, negated, in_lists=True)

    def _value(self, field: str, value: Any) -> Any:
        if field == "pinned" and not isinstance(value, bool):
            raise TypeError(f"where compares pinned with True or False, not {value!r}.")
        if field == "tags" and not isinstance(value, str):
            raise TypeError(
                f"A tag in where must be a string, not {type(value).__name__}. "
                "For several tags, use $all or $in."
            )
        if value is None:
            return None
        if field in TIME_FIELDS:
            return parse_period(value, self._zone, field)
        if field in _TEXT_FIELDS and not isinstance(value, str):
            raise TypeError(
                f"where compares {field} with a string, not {type(value).__name__}. "
                "For several values, use $in."
            )
        if field == "type" and value not in MEMORY_TYPES:
            raise ValueError(f"type {value!r} is unknown. {suggest(value, MEMORY_TYPES)}")
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if field == "importance" and not is_number:
            raise TypeError(f"where compares importance with a number, not {value!r}.")
        return check_json(value, field)

    def _list(self, values: object, operator: str) -> list[Any]:
        if not isinstance(values, list | tuple | set | frozenset):
            raise TypeError(f"{operator} needs a list, not {type(values).__name__}.")
        self._count(len(values))
        return list(values)

    def _count(self, more: int) -> None:
        self._size += more
        if self._size > MAX_FILTER_VALUES:
            raise ValueError(f"where has more than {MAX_FILTER_VALUES:,} values and clauses.")


def _whole_tags(value: object) -> list[str] | None:
    if not isinstance(value, list | tuple | None):
        raise TypeError(
            'tags is compared as a whole list. For one tag, write {"tags": {"$contains": ...}}.'
        )
    return check_tags(value or ()) or None
