"""What the readers yield, and the options that they share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from retrieval.core.memory import Identity

DateOrder = Literal["dmy", "mdy"]
Object = dict[str, Any]
EMPTY_NOTE = "an empty note"
ONE_PAGE = "a file that is only one page of a listing; save and import the others too"
UNREAD = "a value that cannot be read"


class Remark(NamedTuple):
    """A warning about an item that is imported all the same."""

    reason: str
    """The same for all of its kind."""
    detail: str = ""


class Found(NamedTuple):
    place: str
    """The file and line, for messages."""
    fields: Object
    remarks: Sequence[Remark] = ()
    identity: Identity = "table"
    """An item without an id is known by its words, whatever this says."""
    is_turn: bool = False
    """It was captured without anyone looking at it, so it is cleaned."""
    unnamed_chat: str = ""
    """Where its chat begins, if its session is named only after the opening words."""
    parent: str = ""
    """The session that its own was forked from."""


class Skipped(NamedTuple):
    place: str
    reason: str
    """The same for all of its kind."""
    detail: str = ""


Items = Iterator[Found | Skipped]
NamedItems = Iterator[tuple[str, Found | Skipped]]
"""Each with the name of its layout."""


class Options(NamedTuple):
    columns: Mapping[str, str] = {}
    """From a field's name to the column or key that holds it."""
    date_order: DateOrder | None = None
    encoding: str | None = None


class UnreadableError(ValueError):
    """A file is damaged, or of no known format. The others beside it can still be read."""


class AmbiguousError(ValueError):
    """Only the user can say how a file is to be read, so the import stops."""
