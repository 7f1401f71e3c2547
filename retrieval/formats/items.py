"""What the readers yield, and the options that they share."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

DateOrder = Literal["dmy", "mdy"]


class Found(NamedTuple):
    place: str
    """The file and line, for messages."""
    fields: dict[str, Any]


class Skipped(NamedTuple):
    place: str
    reason: str
    """The same for all of its kind."""
    detail: str = ""


class Options(NamedTuple):
    columns: Mapping[str, str] = {}
    """From a field's name to the column or key that holds it."""
    date_order: DateOrder | None = None
    encoding: str | None = None


class UnreadableError(ValueError):
    """A file is damaged, or of no known format. The others beside it can still be read."""


class AmbiguousError(ValueError):
    """Only the user can say how a file is to be read, so the import stops."""
