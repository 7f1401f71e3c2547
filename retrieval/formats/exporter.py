"""Write a store's memories as JSON Lines or CSV."""

import csv
import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import IO, Any, Literal

from retrieval.core.instants import BEGINNING, to_datetime
from retrieval.core.validation import check_name
from retrieval.formats.records import ALIASES, ALWAYS, LABELS, OWN_LABELS, OWN_RECORD
from retrieval.formats.tables import as_text_cell
from retrieval.retriever import Retriever, store_of
from retrieval.store import carried, catalog
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import interruptible
from retrieval.system.whole_files import written_whole

Format = Literal["jsonl", "csv"]

_COLUMNS = (*ALIASES, *LABELS, OWN_LABELS)
_LABELLED_SINCE = 2
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
# JSON leaves these as they are, but they end a line for some readers, or control a terminal.
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


def export_file(
    retriever: Retriever,
    path: str | os.PathLike[str],
    *,
    scope: str | None = None,
    format: Literal["jsonl", "csv"] | None = None,
) -> int:
    """Write one scope, or else all of them, as they stand at one moment. Returns the count.

    JSON Lines imports back without loss. CSV, the default for a path that ends in .csv, is for
    spreadsheets. The file appears whole or not at all.
    """
    target = Path(path).expanduser()
    if format not in (None, "jsonl", "csv"):
        raise ValueError(f"format must be 'jsonl' or 'csv', not {format!r}.")
    if store_of(retriever).database.holds(target):
        raise ValueError(f"{target} is the store itself.")
    chosen = format or ("csv" if target.suffix.lower() == ".csv" else "jsonl")
    with written_whole(target) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        return _export(retriever, file, scope, chosen)


def spooled(retriever: Retriever, scope: str | None, format: Format) -> tuple[IO[str], int]:
    """The export in a private, nameless file that the caller closes, and its count.

    A slow reader would otherwise keep a transaction open, and nothing that is deleted meanwhile
    could be cleared from the store's log.
    """
    with ExitStack() as on_failure:
        spool = on_failure.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline=""))
        count = _export(retriever, spool, scope, format)
        spool.seek(0)
        on_failure.pop_all()
    return spool, count


@interruptible
def _export(retriever: Retriever, file: IO[str], scope: str | None, format: Format) -> int:
    with store_of(retriever).database.reading() as db:
        names = catalog.scope_names(db) if scope is None else [check_name(scope, "scope")]
        # All are quoted, or a spreadsheet that splits at semicolons could find a formula mid-cell.
        table, count = csv.writer(file, quoting=csv.QUOTE_ALL), 0
        if format == "csv":
            # Without the mark, Excel reads UTF-8 as a legacy code page.
            file.write("\ufeff")
            table.writerow(_COLUMNS)
        for row in (row for name in names for row in _rows(ScopeReader(db, name))):
            if format == "csv":
                table.writerow(_cell(row[name]) if name in row else "" for name in _COLUMNS)
            else:
                file.write(json.dumps(row, ensure_ascii=False).translate(_ESCAPES) + "\n")
            count += 1
        return count


def _rows(scope: ScopeReader) -> Iterator[dict[str, Any]]:
    retired, start = scope.retired(), 0
    for page in scope.pages():
        records = carried.of(scope, start, page)
        start = page[-1].serial + 1 if page else start
        for stored in page:
            values = vars(stored.to_memory(scope.name)) | {OWN_RECORD: records.get(stored.serial)}
            # Only where no link says so, because its successor was deleted.
            if (since := retired.get(stored.serial)) is not None:
                values["superseded_at"] = ALWAYS if since == BEGINNING else to_datetime(since)
            if any(map(values.get, LABELS)):
                values[OWN_LABELS] = _LABELLED_SINCE
            yield {
                name: value.isoformat() if isinstance(value, datetime) else value
                for name in (*_COLUMNS, OWN_RECORD)
                if (value := values.get(name)) or (name == "importance" and value is not None)
            }


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # CSV has no escapes, and the file may be printed on a terminal.
    return _CONTROL.sub("\ufffd", as_text_cell(text))
