"""Take parts out of JSON in which any part may be missing or of another type."""

import json
from typing import Any

from xxhash import xxh3_64_hexdigest

from retrieval.formats.parsed import Object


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


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def fingerprint(value: object) -> str:
    """Ids are made from it, so it must not change between releases."""
    return xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())
