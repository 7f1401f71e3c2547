"""Read and check all that is to be imported, and keep it in a temporary file.

An import looks at its items more than once, and must not hold them all in memory.
"""

import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from retrieval.api import choose_scope
from retrieval.core.instants import BEGINNING, DAY, current_instant, parse_instant
from retrieval.core.memory import History
from retrieval.core.validation import check_count, check_name
from retrieval.formats.archives import find_files
from retrieval.formats.chats import NOT_SPOKEN
from retrieval.formats.layouts import read_memories
from retrieval.formats.parsed import (
    EMPTY_NOTE,
    ONE_PAGE,
    UNREAD,
    Found,
    NamedItems,
    Options,
    Skipped,
    UnreadableError,
)
from retrieval.formats.reader import Memo
from retrieval.formats.records import ALWAYS, OWN_RECORD
from retrieval.retriever import Retriever
from retrieval.store import carried
from retrieval.store.items import key_of, mark_of
from retrieval.text.capture import spoken
from retrieval.text.secrets import masked
from retrieval.write.entries import Entry, new_entry
from retrieval.write.offers import Offered, with_earlier_id

_PAGE, _PAGE_CHARACTERS = 1024, 2_000_000
_NOT_WHATSAPP = "a file with WhatsApp's name that was read as plain text, without speakers or times"
_MAX_COUNT = 2**62
_EXAMPLES, _REASONS = 5, 100


@dataclass
class ImportSummary:
    """Counts of memories, except `formats`, which counts files.

    `unchanged` includes those that the user has deleted or corrected. `removed` counts those of
    emptied notes and, with `sync`, of files that have gone; without it, `gone` counts the latter.
    `undated` counts those that have no time. `skipped` counts by reason what was left out, and
    `warnings` what was imported but needs a look. `examples` has the first places of each reason.
    """

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0
    gone: int = 0
    undated: int = 0
    scopes: dict[str, int] = field(default_factory=dict)
    formats: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)
    warnings: dict[str, int] = field(default_factory=dict)


@dataclass
class SpooledFile:
    path: str
    """Inside a zip, it goes on from the zip's own."""
    offsets: list[int] = field(default_factory=list)
    needs_matching: bool = False
    has_own_ids: bool = False
    is_fork: bool = False


class Spool:
    def __init__(self, file: IO[bytes], retriever: Retriever, scope: str | None) -> None:
        self.summary = ImportSummary()
        self.files: list[SpooledFile] = []
        self.emptied: set[str] = set()
        self.clashes: list[Entry] = []
        """Rows whose ids an earlier table of this import uses for different texts."""
        self._file, self._retriever, self._scope = file, retriever, scope
        self._repeats: Counter[bytes] = Counter()
        self._ids: dict[int, tuple[SpooledFile, int]] = {}
        self._previous: dict[object, int] = {}

    def fill(self, path: Path, options: Options, advance: Callable[[], object]) -> None:
        memo: Memo = {}
        root = path.resolve()
        # A folder's own name is the first part of its files' names.
        base = root.parent if root.is_dir() else root
        for source in find_files(path):
            if isinstance(source, Skipped):
                self.skip(*source)
                continue
            own = base / source.name if source.is_member else root
            self.files.append(file := SpooledFile(os.fsencode(own).decode(errors="replace")))
            try:
                self._read(file, read_memories(source, options, memo), advance)
            except UnreadableError as error:
                if not source.is_member:
                    raise
                reason = "a file, or the rest of one, that cannot be read"
                self.skip(source.name, reason, str(error))

    def pages(self, file: SpooledFile) -> Iterator[list[Offered]]:
        for offset in file.offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)

    def skip(self, place: str, reason: str, detail: str = "") -> None:
        self._note(self.summary.skipped, place, reason, detail)

    def _warn(self, place: str, reason: str, detail: str = "") -> None:
        reason = f"{UNREAD} (its memory is in)" if reason == UNREAD else reason
        self._note(self.summary.warnings, place, reason, detail)

    def _note(self, counts: dict[str, int], place: str, reason: str, detail: str) -> None:
        if reason not in counts and len(counts) >= _REASONS:
            reason, detail = "other", f"{reason} {detail}"
        _tally(counts, reason)
        if len(places := self.summary.examples.setdefault(reason, [])) < _EXAMPLES:
            places.append(f"{place}: {detail}" if detail else place)

    def _read(self, file: SpooledFile, items: NamedItems, advance: Callable[[], object]) -> None:
        page: list[Offered] = []
        characters, self._previous = 0, {}
        try:
            for layout, item in items:
                advance()
                offered = item if isinstance(item, Skipped) else self._offer(file, item)
                if isinstance(offered, Skipped):
                    report = self._warn if offered.reason == ONE_PAGE else self.skip
                    report(*offered)
                    self.emptied.update([file.path] * (offered.reason == EMPTY_NOTE))
                    continue
                if not (page or file.offsets):
                    _tally(self.summary.formats, layout)
                    if layout == "text" and "whatsapp" in Path(file.path).name.lower():
                        self._warn(file.path, _NOT_WHATSAPP)
                page.append(offered)
                characters += offered.size
                if len(page) >= _PAGE or characters >= _PAGE_CHARACTERS:
                    self._save(file, page)
                    page, characters = [], 0
        finally:
            # What came before any damage is still of use.
            self._save(file, page)

    def _save(self, file: SpooledFile, page: list[Offered]) -> None:
        if page:
            file.offsets.append(self._file.tell())
            pickle.dump(page, self._file)

    def _offer(self, file: SpooledFile, item: Found) -> Offered | Skipped:
        fields, zone = item.fields, self._retriever.timezone
        named, raw = fields.pop("scope", None), fields["text"]
        scope = self._scope or named
        scope = choose_scope(None, self._retriever.scope) if scope is None else scope
        if item.is_turn:
            speaker = fields.get("speaker")
            fields["text"] = spoken(raw, speaker if isinstance(speaker, str) else None)
            if not fields["text"].strip():
                return Skipped(item.place, NOT_SPOKEN)
        # A program that rounds long numbers may have rewritten the export.
        if not carried.is_sound(record := fields.pop(OWN_RECORD, {})):
            record = {}
            self._warn(item.place, UNREAD, OWN_RECORD)
        try:
            history = self._history(fields)
            entry = new_entry(fields, check_name(scope, "scope"), zone, None)
        except (TypeError, ValueError) as error:
            return Skipped(item.place, "a value that a memory cannot have", str(error))
        entry = entry._replace(label=item.place)
        identity, mark = item.identity if entry.record.id else "words", mark_of(entry.record.text)
        if not entry.record.id:
            entry = with_earlier_id(entry, raw, self._repeats)
        elif identity != "words":
            key, text = hash((scope, entry.record.id)), hash(entry.record.text)
            first = self._ids.get(key)
            if first and first[0] is file:
                return Skipped(item.place, "an id that an earlier item has", entry.record.id)
            if first and identity == "table" and first[1] != text and not self.clashes:
                self.clashes.append(entry)
            self._ids[key] = file, text
        if item.is_turn and self._retriever.mask_secrets:
            entry = entry._replace(record=entry.record._replace(text=masked(entry.record.text)))
        for remark in item.remarks:
            self._warn(item.place, *remark)
        if item.is_turn and entry.record.time > current_instant() + 2 * DAY:
            self._warn(item.place, "a message that is dated in the future")
        _tally(self.summary.scopes, scope)
        self.summary.undated += entry.record.timestamp is None
        unnamed, parent = item.unnamed_chat, item.parent
        file.is_fork |= bool(parent)
        sequence = scope, unnamed or entry.record.session
        previous, self._previous[sequence] = self._previous.get(sequence), mark
        previous = _stamp(file.path) if identity == "note" else previous
        offered = Offered(entry, identity, mark, previous, unnamed, parent, history, record)
        may_repeat = offered.is_chat or bool(parent or unnamed)
        file.needs_matching |= identity == "words" or may_repeat
        file.has_own_ids |= identity == "note" or offered.needs_its_id
        return offered

    def _history(self, fields: dict[str, Any]) -> History | None:
        since, count, last = (fields.pop(name, None) for name in History._fields)
        if since is None and last is None and not count:
            return None

        def instant(value: object, name: str) -> int | None:
            return None if value is None else parse_instant(value, self._retriever.timezone, name)

        return History(
            BEGINNING if since == ALWAYS else instant(since, "superseded_at"),
            min(check_count(count or 0, "access_count", 0), _MAX_COUNT),
            instant(last, "last_accessed"),
        )


def _tally(counts: dict[str, int], name: str) -> None:
    counts[name] = counts.get(name, 0) + 1


def _stamp(path: str) -> int | None:
    """It stays the same when a file is renamed, and says nothing of its text. None in a zip."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return key_of(str(status.st_ino), str(status.st_mtime_ns), str(status.st_size))
