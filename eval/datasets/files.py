"""Read a data set's files, in the forms that people save. Unlike an import, it skips nothing."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from retrieval.formats.parsed import UNREAD, Found, Skipped

T = TypeVar("T")

_HARMLESS = ("a row above the header", "the header again")


def convert_all(
    rows: Iterable[Found | Skipped], convert: Callable[[dict[str, Any], int], T]
) -> list[T]:
    """`convert` gets each object and its number, from 1. Errors name the place."""
    converted: list[T] = []
    for row in rows:
        if isinstance(row, Skipped):
            if row.reason in _HARMLESS:
                continue
            raise ValueError(
                f"{row.place}: {row.reason}{f' ({row.detail})' if row.detail else ''}."
            )
        if faults := [one.detail for one in row.remarks if one.reason == UNREAD]:
            raise ValueError(f"{row.place}: {UNREAD} ({faults[0]}).")
        try:
            converted.append(convert(row.fields, len(converted) + 1))
        except KeyError as error:
            raise ValueError(f"{row.place}: {error} is missing.") from None
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"{row.place}: {str(error).rstrip('.')}.") from None
    return converted
