"""Tell a file's format by its content, and read its memories."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from retrieval.formats import chats, notes, tables
from retrieval.formats.columns import Aliases, match_columns
from retrieval.formats.items import AmbiguousError, Found, Options, Skipped
from retrieval.formats.json_stream import read_json
from retrieval.formats.records import ALIASES, TIMES, raw_fields, read_record
from retrieval.formats.sources import NOTE_SUFFIXES, Source
from retrieval.formats.times import TimeReader

Rows = Callable[[], Iterator[Found | Skipped]]

_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[{"\]])')
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")


def find_rows(source: Source, aliases: Aliases, options: Options) -> tuple[str, Rows] | None:
    """The format and the rows of a JSON file or a table. None for any other text."""
    with source.text(options.encoding) as text:
        head = text.read(4096)
    if _JSON.match(head) or source.suffix in _JSON_SUFFIXES:
        return "JSON", partial(read_json, source, options.encoding)
    if source.suffix in NOTE_SUFFIXES or not head.strip():
        return None
    is_named_table = source.suffix in _TABLE_SUFFIXES or bool(options.columns)
    header = tables.find_header(source, aliases, options)
    # One word such as "Notes" may just as well be the first line of a text.
    if header and (is_named_table or (header.known > 1 and not notes.looks_like_markdown(head))):
        matched = match_columns(header.names, aliases, options.columns)
        if absent := [name for field, name in options.columns.items() if field not in matched]:
            raise AmbiguousError(f"{source.name} has no column {absent[0]!r}, only {header.names}.")
        return "CSV", partial(_table_rows, source, header, options, matched.keys() >= set(ALIASES))
    if is_named_table:
        raise tables.no_header(
            source, options.columns.get(name := next(iter(aliases)), name), options.encoding
        )
    return None


def read_memories(source: Source, options: Options) -> Iterator[tuple[str, Found | Skipped]]:
    """Each with the name of its format."""
    if found := find_rows(source, ALIASES, options):
        yield from _from_rows(*found, options)
        return
    with source.text(options.encoding) as text:
        is_markdown = source.suffix in NOTE_SUFFIXES or notes.looks_like_markdown(
            text.read(1 << 16)
        )
    if is_markdown or source.is_member:
        yield "Markdown" if is_markdown else "text", notes.read_note(source, options)
    else:
        yield from (("text", one) for one in notes.read_plain(source, options.encoding))


def _table_rows(
    source: Source, header: tables.Header, options: Options, is_ours: bool
) -> Iterator[Found | Skipped]:
    for row in tables.read_table(source, header, options.encoding):
        if isinstance(row, Found):
            cells = {
                name: tables.from_text_cell(one) if is_ours else one
                for name, one in row.fields.items()
            }
            # Empty cells stay, or another column would stand in for one that is empty here.
            row = Found(row.place, dict.fromkeys(map(str.strip, header.names)) | cells)
        yield row


def _from_rows(kind: str, rows: Rows, options: Options) -> Iterator[tuple[str, Found | Skipped]]:
    def survey() -> Iterator[object]:
        for row in rows():
            if isinstance(row, Found):
                yield from map(raw_fields(row.fields, options.columns)[0].get, TIMES)

    times, session = TimeReader(options.date_order, survey), None
    for row in rows():
        chat = chats.chat_format(row.fields) if isinstance(row, Found) and kind == "JSON" else None
        if isinstance(row, Skipped):
            yield kind, row
        elif not chat or "text" in options.columns:
            yield (
                "mem0" if "memory" in row.fields else kind,
                read_record(row, options.columns, times),
            )
        elif not chats.is_message(row.fields):
            yield from ((chat, one) for one in chats.read_conversation(row, times))
        elif reason := chats.why_unusable(row.fields):
            yield chat, Skipped(row.place, reason)
        else:
            # One message a line: the file is the conversation, and may have grown since.
            session = session or chats.fingerprint(row.fields)
            message = Found(row.place, row.fields | {"content": chats.message_text(row.fields)})
            if isinstance(read := read_record(message, options.columns, times), Found):
                read.fields["session"] = read.fields.get("session") or session
            yield chat, read
