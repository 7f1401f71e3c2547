"""From the items that a caller gives to checked records, each with a scope and an id."""

import os
import secrets
from collections.abc import Iterable, Mapping
from datetime import tzinfo
from typing import Any, NamedTuple

from retrieval.api import Item, choose_scope
from retrieval.core.memory import Memory, Record
from retrieval.core.validation import check_fields, check_name, item_fields


class Entry(NamedTuple):
    scope: str
    record: Record
    label: str
    """How an error names it."""
    inherits_pin: bool = False
    """The caller said nothing of a pin, so it takes that of the memory that it supersedes."""
    has_grown: bool = False
    """Its text only goes on from the stored one, as a reply's does while it is streamed."""


def new_id() -> str:
    """An id says nothing of its memory's text, because it outlasts a correction."""
    return secrets.token_hex(8)


def new_entry(fields: Mapping[str, Any], scope: str, zone: tzinfo, now: int | None) -> Entry:
    """With `now` None, as in an import, a missing time stays unknown and a missing id empty."""
    checked = {"timestamp": now, **check_fields(fields, zone)}
    checked["id"] = checked.get("id") or ("" if now is None else new_id())
    return Entry(scope, Record(**checked), "the memory", fields.get("pinned") is None)


def read_items(
    items: Iterable[Item], scope: str | None, default: str | None, zone: tzinfo, now: int | None
) -> list[Entry]:
    """Check a whole batch. An error names the first item at fault."""
    if isinstance(items, str | bytes | os.PathLike):
        raise TypeError(
            f"Expected a list of memories, not one {type(items).__name__}. "
            "To open a file, use Retriever(store=path); for one memory, put it in a list."
        )
    if isinstance(items, Mapping | Memory) or not isinstance(items, Iterable):
        raise TypeError(f"Expected a list of memories, not a {type(items).__name__}.")
    entries: list[Entry] = []
    positions: dict[tuple[str, str], int] = {}
    for position, item in enumerate(items):
        label = f"item {position}"
        try:
            fields = item_fields(item)
            # Errors end up in logs, so they never quote the text.
            if isinstance(fields.get("id"), str):
                label += f" (id {fields['id'][:40]!r})"
            own = fields.pop("scope", None)
            if own is not None and scope is not None and own != scope:
                raise ValueError(f"its scope is {own!r}, but the call's is {scope!r}.")
            own = choose_scope(scope, default) if own is None else check_name(own, "scope")
            entry = new_entry(fields, own, zone, now)._replace(label=label)
            earlier = positions.setdefault((own, entry.record.id), position)
            if entry.record.id and earlier != position:
                raise ValueError(f"its id {entry.record.id!r} is also that of item {earlier}.")
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Cannot add {label}: {error}") from None
        entries.append(entry)
    return entries
