"""Tell an object that only wraps a list of records from a record that has a list."""

from typing import Any

from retrieval.formats.parsed import Object
from retrieval.formats.values import as_list, first_object, objects

LISTS = ("results", "memories", "conversations", "data", "items", "questions")

_SURELY_TEXT = {"text", "content", "memory", "question"}
# An API's answer may have these too, as in {"message": "ok", "results": [...]}.
_PERHAPS_TEXT = {"message", "body", "note", "notes"}
_IN_RECORDS = _SURELY_TEXT | _PERHAPS_TEXT | {"mapping", "chat_messages", "messages", *LISTS}


def has_own_text(value: Object) -> bool:
    return not _SURELY_TEXT.isdisjoint(map(str.lower, value))


def are_turns(listed: object) -> bool:
    """In ShareGPT, "conversations" holds the turns of one conversation."""
    return any(one.keys() >= {"from", "value"} for one in objects(as_list(listed)[:3]))


def is_one_page(wrapper: Object) -> bool:
    return any(map(wrapper.get, ("next", "has_more", "next_cursor")))


def wrapped_list(value: Any) -> list[Any] | None:
    """The records of a wrapper such as {"results": [...]}. None for anything else."""
    if not isinstance(value, dict) or has_own_text(value):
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
