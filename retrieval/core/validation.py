"""Check what callers give before anything is embedded or written."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping
from datetime import tzinfo
from difflib import get_close_matches
from typing import Any

from retrieval.core.instants import parse_instant
from retrieval.core.memory import MEMORY_TYPES, Memory, Record, as_json

MAX_TEXT_CHARACTERS = 10_000_000
MAX_NAME_CHARACTERS = 512
MAX_METADATA_CHARACTERS = 1_000_000
MAX_NESTING = 32
MAX_TAGS = 1000

_READ_ONLY = {field.name for field in dataclasses.fields(Memory)} - {"scope", *Record._fields}


def check_text(value: object, name: str, limit: int) -> str:
    """`value` as a string that every store can hold unchanged."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise ValueError(f"{name} has {len(value):,} characters; the limit is {limit:,}.")
    if "\0" in value:
        raise ValueError(f"{name} has a NUL character at position {value.index(chr(0))}.")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            fault = f"a lone surrogate at position {error.start}"
            raise ValueError(f"{name} has {fault}; it is not valid Unicode.") from None
    return value


def check_name(value: object, name: str, limit: int = MAX_NAME_CHARACTERS) -> str:
    text = check_text(value, name, limit)
    if not text or text.isspace():
        raise ValueError(f"{name} must not be blank.")
    return text


def check_ids(ids: object, name: str) -> list[str]:
    """One id or several, without repeats. A string is one id, never its letters."""
    return _check_names(ids, f"{name} must be an id or a list of ids", f"an id in {name}")


def check_tags(tags: object) -> list[str]:
    """One tag or several, without repeats. A set has no order of its own, so it is sorted."""
    checked = _check_names(tags, "tags must be a string or a list of strings", "a tag")
    if len(checked) > MAX_TAGS:
        raise ValueError(f"tags has {len(checked):,} tags; the limit is {MAX_TAGS:,}.")
    return sorted(checked) if isinstance(tags, set | frozenset) else checked


def _check_names(given: object, complaint: str, each: str) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Iterable) or isinstance(names, bytes | Mapping):
        raise TypeError(f"{complaint}, not {type(names).__name__}.")
    return list(dict.fromkeys(check_name(one, each) for one in names))


def check_count(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def check_flag(value: object, name: str) -> bool:
    # NumPy's own type has this name too, and a client never imports NumPy.
    if type(value).__name__ != "bool":
        raise TypeError(f"{name} must be True or False, not {type(value).__name__}.")
    return bool(value)


def check_fraction(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number from 0 to 1, not {type(value).__name__}.")
    if value < 0 or not value <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value}.")
    return float(value)


def check_json(value: object, name: str, depth: int = 0) -> Any:
    """A plain copy of `value`, which JSON must be able to hold without changing its meaning."""
    if depth > MAX_NESTING:
        raise ValueError(f"{name[:40]}... is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, str):
        return check_text(value, name, MAX_METADATA_CHARACTERS)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise ValueError(f"{name} is {value}, which JSON cannot hold.")
        return float(value)
    if isinstance(value, Mapping):
        plain = {}
        for key, inner in value.items():
            check_text(key, f"a key of {name}", MAX_NAME_CHARACTERS)
            plain[key] = check_json(inner, f"{name}.{key}", depth + 1)
        return plain
    if isinstance(value, list | tuple):
        return [check_json(inner, f"{name}[{at}]", depth + 1) for at, inner in enumerate(value)]
    raise TypeError(f"{name} is a {type(value).__name__}, which JSON cannot hold.")


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of an error message: the nearest of `choices`, or else all of them."""
    known = list(choices)
    nearest = get_close_matches(str(word)[:100], known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Use one of: {', '.join(known)}."


def item_fields(item: object) -> dict[str, Any]:
    """The fields of a string, mapping or Memory, less the read-only ones."""
    if isinstance(item, str):
        return {"text": item}
    given = vars(item) if isinstance(item, Memory) else item
    if not isinstance(given, Mapping):
        raise TypeError(f"expected a string, a mapping or a Memory, not {type(item).__name__}.")
    if "text" not in given:
        raise ValueError(f"it has no 'text', only {list(given)[:10]}.")
    # A Memory cannot leave `pinned` out, so its default is no choice.
    unsaid = {*_READ_ONLY, "pinned"} if isinstance(item, Memory) and not item.pinned else _READ_ONLY
    return {name: value for name, value in given.items() if name not in unsaid}


def check_fields(fields: Mapping[str, Any], zone: tzinfo) -> dict[str, Any]:
    """The same fields with the values that a Record holds."""
    return {name: _check_field(name, value, zone) for name, value in fields.items()}


def _check_field(name: str, value: Any, zone: tzinfo) -> Any:
    if name in _READ_ONLY:
        raise TypeError(f"{name} is read-only.")
    if name not in Record._fields:
        hint = suggest(name, Record._fields)
        raise TypeError(f"{name!r} is not a field of a memory (your own go into metadata). {hint}")
    if name == "text":
        return check_name(value, name, MAX_TEXT_CHARACTERS)
    if value is None:
        return Record._field_defaults.get(name)
    match name:
        case "timestamp" | "expires_at":
            return parse_instant(value, zone, name)
        case "type":
            if value not in MEMORY_TYPES:
                raise ValueError(f"type {value!r} is unknown. {suggest(value, MEMORY_TYPES)}")
            return value
        case "importance":
            return check_fraction(value, name)
        case "metadata":
            if not isinstance(value, Mapping):
                raise TypeError(f"metadata must be a mapping, not {type(value).__name__}.")
            return _encode(check_json(value, name), name)
        case "derived_from":
            return _encode(check_ids(value, name), name)
        case "tags":
            return _encode(check_tags(value), name)
        case "pinned":
            return check_flag(value, name)
    return check_name(value, name)


def _encode(value: object, name: str) -> str | None:
    encoded = as_json(value)
    return encoded and check_text(encoded, name, MAX_METADATA_CHARACTERS)
