"""The record of sources as an export carries it: beside each memory, without serials.

The rows of deleted memories go with the next memory, or else with the last.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from retrieval.core.memory import Stored
from retrieval.core.validation import check_text
from retrieval.store import items
from retrieval.store.items import UNKNOWN, Item, State
from retrieval.store.reader import ScopeReader
from retrieval.store.scope_writer import ScopeWriter

_NULLABLE = [name in ("previous", "name", "fields", "session") for name in Item._fields[1:]]


def of(scope: ScopeReader, start: int, page: Sequence[Stored]) -> dict[int, dict[str, Any]]:
    """By serial, what goes with these memories, which are all those from the serial `start`."""
    if not page or scope.db.format < 3:
        return {}
    end = page[-1].serial + 1
    if not scope.rows("SELECT 1 FROM memories WHERE scope = ? AND serial >= ? LIMIT 1", end):
        end = scope.next_serial
    serials, rows = [one.serial for one in page], items.between(scope, start, end)
    paths = items.paths(scope, (one.source for one in rows))
    found: dict[int, dict[str, Any]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        own = serials[min(bisect_left(serials, row.serial), len(serials) - 1)]
        if row.state >= State.DELETED:
            found[own]["deleted"].append(row[1:])
        # An import works out all that a migration did, but for the places of turns.
        elif own == row.serial and (row.source != UNKNOWN or row.role or row.state > State.TOUCHED):
            found[own]["items"].append(row[1:])
            if path := paths.pop(row.source, None):
                found[own]["files"].append(path)
    sql = "SELECT serial, session FROM given WHERE scope = ? AND serial >= ? AND serial < ?"
    for serial, session in scope.rows(sql, start, end):
        found[serial]["given"].append(session)
    return found


def is_sound(given: Any) -> bool:
    try:
        rows = [*given.get("items", ()), *given.get("deleted", ())]
        pairs = [pair for row in rows for pair in zip(row, _NULLABLE, strict=True)]
        numbers = [*given.get("given", ()), *(0 if may and n is None else n for n, may in pairs)]
        for path in given.get("files", ()):
            check_text(path, "a path", 1 << 16)
        return all(type(one) is int and -(2**63) <= one < 2**63 for one in numbers)
    except (AttributeError, TypeError, ValueError):
        return False


def items_in(record: Mapping[str, Any], serial: int = -1) -> list[Item]:
    return [Item(serial, *row) for row in record.get("items", ())]


def restore(writer: ScopeWriter, records: Mapping[int, Mapping[str, Any]]) -> None:
    """For the memories with these serials, which are new."""
    gone = [row for record in records.values() for row in record.get("deleted", ())]
    rows = [Item(at, *row) for at, row in zip(writer.take_serials(len(gone)), gone, strict=True)]
    items.write(writer, rows + [one for at, own in records.items() for one in items_in(own, at)])
    paths = (path for record in records.values() for path in record.get("files", ()))
    items.write_paths(writer, {items.key_of(path): path for path in paths})
    given = {(at, one) for at, own in records.items() for one in own.get("given", ())}
    writer.insert_rows("given", ["serial", "session"], given)
