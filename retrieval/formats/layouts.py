"""The table of layouts. A file's content says which reader gets it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from retrieval.formats import tables
from retrieval.formats.columns import Aliases, match_columns
from retrieval.formats.input_files import HEAD_CHARACTERS, NOTE_SUFFIXES, InputFile
from retrieval.formats.json_stream import NOT_JSON, looks_like_json, read_json
from retrieval.formats.parsed import (
    AmbiguousError,
    Found,
    Items,
    NamedItems,
    Object,
    Options,
    Skipped,
    UnreadableError,
)
from retrieval.formats.reader import File, Memo, Reader
from retrieval.formats.readers.assistants import ChatGpt, Claude
from retrieval.formats.readers.chat_apps import Discord, Messenger, Telegram
from retrieval.formats.readers.coding_agents import ClaudeCode, Codex, Gemini, without_narration
from retrieval.formats.readers.memory_apps import Keep, McpMemory, Mem0
from retrieval.formats.readers.messages import Conversation, LangChain, Message, ShareGpt
from retrieval.formats.readers.notes import Markdown, TextNote, looks_like_markdown
from retrieval.formats.readers.plain import JsonRecords, Paragraphs, TableRows
from retrieval.formats.readers.slack import Slack
from retrieval.formats.readers.whatsapp import WhatsApp, looks_like_whatsapp
from retrieval.formats.records import ALIASES, TIMES, raw_fields
from retrieval.formats.times import TimeReader

_CODING_AGENTS = (ClaudeCode, Codex, Gemini)
_APPS = (ChatGpt, Claude, Telegram, Discord, Messenger, Slack)
_CHAT_LOGS = (ShareGpt, LangChain, Message, Conversation)
READERS: dict[str, tuple[type[Reader], ...]] = {
    "JSON": (*_CODING_AGENTS, *_APPS, *_CHAT_LOGS, Keep, McpMemory, Mem0, JsonRecords),
    "CSV": (Mem0, TableRows),
    "text": (WhatsApp, Markdown, TextNote, Paragraphs),
}
"""By the file's syntax. An item goes to the first that recognises it; the last takes any."""

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")

Rows = Callable[..., Items]


def read_memories(source: InputFile, options: Options, memo: Memo | None = None) -> NamedItems:
    if source.is_member and any(one.is_companion(source) for one in READERS["JSON"]):
        yield "", Skipped(source.name, "a file of the export that holds no memories")
        return
    head = source.head(options.encoding)
    whole: tuple[str, Rows] = "text", lambda: iter([Found(source.name, {})])
    syntax, rows = find_rows(source, head, ALIASES, options) or whole
    read = partial(_read, source, options, head, {} if memo is None else memo)
    is_short_text = source.suffix == ".txt" and len(head) < HEAD_CHARACTERS
    if syntax == "JSON" and is_short_text and not _are_memories(read(syntax, rows)):
        syntax, rows = whole
    with suppress(MemoryError):
        yield from without_narration(read(syntax, rows))
        return
    # Only here has the error let go of what was read.
    raise UnreadableError(f"{source.name} needs more memory than this process may use.")


def _are_memories(items: NamedItems) -> bool:
    """Whether JSON is whole and holds a memory. If not, it may be a snippet that a note quotes."""
    with suppress(UnreadableError):
        reasons = {None if isinstance(one, Found) else one.reason for _, one in items}
        return None in reasons and NOT_JSON not in reasons
    return False


def _read(
    source: InputFile, options: Options, head: str, memo: Memo, syntax: str, rows: Rows
) -> NamedItems:
    def survey() -> Iterator[object]:
        for row in rows():
            if isinstance(row, Found):
                yield from map(raw_fields(row.fields, options.columns)[0].get, TIMES)

    def reader_of(item: Object) -> Reader:
        return next(one for one in readers if one.recognises(item))

    times = TimeReader(options.date_order, survey)
    file = File(source, options, head, rows, times, memo)
    kinds = READERS[syntax]
    # A user who names the key of the text asks for plain records.
    if syntax == "JSON" and "text" in options.columns:
        kinds = (Mem0, JsonRecords)
    readers = [kind(file) for kind in kinds]
    for row in rows(lambda item: reader_of(item).reads_parts) if syntax == "JSON" else rows():
        if isinstance(row, Skipped):
            yield syntax, row
        else:
            reader = reader_of(row.fields)
            yield from ((reader.name, one) for one in reader.read(row.place, row.fields))


def find_rows(
    source: InputFile, head: str, aliases: Aliases, options: Options
) -> tuple[str, Rows] | None:
    """The syntax and the rows of a JSON file or a table. None for any other text."""
    if source.suffix in NOTE_SUFFIXES:
        return None
    if source.suffix in _JSON_SUFFIXES or looks_like_json(head):
        return "JSON", partial(read_json, source, options.encoding)
    if not head.strip() or looks_like_whatsapp(source, head):
        return None
    is_named_table = source.suffix in _TABLE_SUFFIXES or bool(options.columns)
    header = tables.find_header(head, aliases, options)
    # One word such as "Notes" may just as well be the first line of a text.
    if header and (is_named_table or (header.known > 1 and not looks_like_markdown(head))):
        matched = match_columns(header.names, aliases, options.columns)
        if absent := [name for field, name in options.columns.items() if field not in matched]:
            raise AmbiguousError(f"{source.name} has no column {absent[0]!r}, only {header.names}.")
        is_ours = matched.keys() >= set(ALIASES)
        return "CSV", partial(tables.read_table, source, header, options.encoding, is_ours)
    if is_named_table:
        raise tables.no_header(source, options.columns.get(name := next(iter(aliases)), name))
    return None
