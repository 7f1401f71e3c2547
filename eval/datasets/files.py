"""Read JSON and JSON Lines, gzipped or not, in the encodings that editors save."""

import codecs
import gzip
import json
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def decode(content: bytes, name: str) -> str:
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{name} is a damaged gzip file: {error}.") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


def read_objects(content: bytes, name: str, convert: Callable[[dict[str, Any], int], T]) -> list[T]:
    """Convert each object of a JSON array or JSON Lines file. Errors name the place."""
    text = decode(content, name)
    is_array = text.lstrip().startswith("[")
    place, converted = name, []
    try:
        # Not splitlines: JSON strings may hold U+2028 unescaped.
        for number, item in enumerate(json.loads(text) if is_array else text.split("\n"), 1):
            place = f"{name}, {'item' if is_array else 'line'} {number}"
            if not is_array and not item.strip():
                continue
            parsed = item if is_array else json.loads(item)
            if not isinstance(parsed, dict):
                raise ValueError(f"expected a JSON object, not {type(parsed).__name__}")
            converted.append(convert(parsed, number))
    except KeyError as error:
        raise ValueError(f"{place}: {error} is missing.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{place}: {str(error).rstrip('.')}.") from None
    return converted
