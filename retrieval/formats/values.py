"""Take parts out of JSON in which any part may be missing or of another type."""

from typing import Any

from retrieval.formats.parsed import Object

LISTS = ("results", "memories", "conversations", "data", "items", "questions")
"""Where an object that only wraps a list of records may have that list."""

_SURELY_TEXT = {"text", "content", "memory", "question"}
# An API's answer may have these too, as in {"message": "ok", "results": [...]}.
_PERHAPS_TEXT = {"message", "body", "note", "notes"}
_IN_RECORDS = _SURELY_TEXT | _PERHAPS_TEXT | {"mapping", "chat_messages", "messages", *LISTS}


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: object) -> list[Object]:
    return [as_object(one) for one in as_list(value)]


def first_object(value: object) -> Object:
    return as_object(next(iter(as_list(value)), None))


def first_text(value: object, *keys: str) -> str:
    """The first of these keys that holds some text, or else the empty string."""
    found = map(as_object(value).get, keys)
    return next((one for one in found if isinstance(one, str) and one), "")


def as_name(value: object) -> str:
    """An id that may be written as text or as a whole number."""
    return str(value) if type(value) in (str, int) else ""


def has_text(value: Object) -> bool:
    return not _SURELY_TEXT.isdisjoint(map(str.lower, value))


def are_turns(listed: object) -> bool:
    """In ShareGPT, "conversations" holds the turns of one conversation."""
    return any(one.keys() >= {"from", "value"} for one in objects(as_list(listed)[:3]))


def is_one_page(wrapper: Object) -> bool:
    return any(map(wrapper.get, ("next", "has_more", "next_cursor")))


def wrapped_list(value: Any) -> list[Any] | None:
    """The records of a wrapper such as {"results": [...]}. None for anything else."""
    if not isinstance(value, dict) or has_text(value):
        return None
    if not (lists := [value[key] for key in LISTS if isinstance(value.get(key), list)]):
        return None
    listed = next(filter(None, lists), lists[0])
    first = {key.lower() for key in first_object(listed)}
    if are_turns(listed) and first.isdisjoint(_IN_RECORDS):
        return None
    texts = {key.lower() for key, one in value.items() if one and isinstance(one, str)}
    texts &= _PERHAPS_TEXT
    is_answer = texts == {"message"} and bool(first)
    return listed if not texts or is_answer or not first.isdisjoint(_IN_RECORDS) else None
