"""Write what a file holds into a store, batch by batch, so that running it again is safe."""

import codecs
import os
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tqdm import tqdm

from retrieval.api import choose_scope
from retrieval.errors import UnknownMemoryError
from retrieval.formats.archives import find_sources
from retrieval.formats.columns import check_choice
from retrieval.formats.earlier import EarlierRows, earlier_ids
from retrieval.formats.items import Found, Options, Skipped, UnreadableError
from retrieval.formats.layouts import read_memories
from retrieval.formats.records import ALIASES, ALWAYS, LABELS
from retrieval.formats.sources import Source
from retrieval.formats.summary import ImportSummary, note_skip, note_warning, tally
from retrieval.instants import BEGINNING, parse_instant
from retrieval.memory import History, Record, Stored
from retrieval.retriever import Retriever, store_of
from retrieval.store.reader import ScopeReader
from retrieval.store.sqlite.scratch import Scratch
from retrieval.validation import check_count, check_name
from retrieval.write.entries import Entry, new_entry, with_derived_id
from retrieval.write.writer import Writer

_BATCH = 1024
_BATCH_CHARACTERS = 2_000_000
# A write that fails loses its vectors. With an embedder that is paid for, it is about one request.
_HOSTED_BATCH = 200
_HOSTED_BATCH_CHARACTERS = 30_000
_MAX_COUNT = 2**62


def import_file(
    retriever: Retriever,
    path: str | os.PathLike[str],
    *,
    scope: str | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    encoding: str | None = None,
    dry_run: bool = False,
    progress: bool = False,
) -> ImportSummary:
    """Import a file, folder or zip, whose format is told by its content.

    Running it again, also after an interruption, adds no duplicates and embeds nothing twice.
    An item that cannot be used is skipped, and the summary says why. A file that can be read in
    two ways raises ValueError, which names the option that settles it.

    scope: put everything there. Otherwise an item's own scope holds, and then the Retriever's.
    columns: which column or key holds a field, as in {"text": "Body"}.
    date_order: how to read 03/04/2025, if the file's other dates do not tell.
    encoding: for text that is neither UTF-8 nor UTF-16.
    dry_run: count what would happen, and write nothing.
    progress: show it on stderr, if that is a terminal.
    """
    store, options = store_of(retriever), _options(columns or {}, date_order, encoding)
    forced, source = None if scope is None else check_name(scope, "scope"), Path(path).expanduser()
    if store.database.holds(source):
        raise ValueError(f"{source} is the store itself.")
    bar = tqdm(desc=source.name, unit=" items", disable=None if progress else True, leave=False)
    with closing(Scratch()) as scratch, bar:
        importer = _Importer(retriever, forced, scratch, dry_run)
        try:
            for item in _read(source, options, importer.summary):
                importer.take(item)
                bar.update()
        except UnreadableError as error:
            importer.finish()
            kept = sum(importer.summary.scopes.values()) * (not dry_run)
            raise ValueError(
                f"{error}{f' The {kept:,} memories before that are in.' * bool(kept)}"
            ) from None
        return importer.finish()


def _options(columns: Mapping[str, str], date_order: Any, encoding: str | None) -> Options:
    check_choice(columns, ALIASES | dict.fromkeys(LABELS, ()))
    if date_order not in (None, "dmy", "mdy"):
        raise ValueError(f"date_order must be 'dmy' or 'mdy', not {date_order!r}.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"The encoding {encoding!r} is unknown.") from None
    return Options(columns, date_order, encoding and codecs.lookup(encoding).name)


def _read(path: Path, options: Options, summary: ImportSummary) -> Iterator[Found | Skipped]:
    memo: dict[Source, Any] = {}
    for source in find_sources(path):
        if isinstance(source, Skipped):
            yield source
            continue
        is_first = True
        try:
            for kind, item in read_memories(source, options, memo):
                if is_first and isinstance(item, Found):
                    is_first = False
                    tally(summary.formats, kind)
                yield item
        except UnreadableError as error:
            if not source.is_member:
                raise
            yield Skipped(
                source.name, "a file, or the rest of one, that cannot be read", str(error)
            )


class _Item(NamedTuple):
    entry: Entry
    history: History | None
    earlier_ids: list[str]


class _Importer:
    def __init__(
        self, retriever: Retriever, scope: str | None, scratch: Scratch, dry_run: bool
    ) -> None:
        self.summary = ImportSummary()
        self._store = store_of(retriever)
        self._default_scope = retriever.scope
        self._writer = None if dry_run else Writer(self._store)
        self._scope = scope
        self._scratch = scratch
        self._earlier = EarlierRows(scratch)
        self._batch: list[_Item] = []
        self._characters = 0
        is_hosted = self._store.embedder.is_hosted(self._store.database)
        self._most_items = _HOSTED_BATCH if is_hosted else _BATCH
        self._most_characters = _HOSTED_BATCH_CHARACTERS if is_hosted else _BATCH_CHARACTERS

    def take(self, item: Found | Skipped) -> None:
        if isinstance(item, Skipped):
            note_skip(self.summary, *item)
            return
        named = item.fields.pop("scope", None)
        scope = self._scope or (choose_scope(None, self._default_scope) if named is None else named)
        try:
            history = self._history(item.fields)
            entry = new_entry(item.fields, check_name(scope, "scope"), self._store.zone, None)
        except (TypeError, ValueError) as error:
            note_skip(self.summary, item.place, "a value that a memory cannot have", str(error))
            return
        earlier = []
        if not entry.record.id:
            earlier = earlier_ids(entry, item.chosen)
            entry = with_derived_id(entry, self._scratch.count)
        elif self._scratch.count(entry.scope, entry.record.id) > 1:
            note_skip(self.summary, item.place, "an id that an earlier item has", entry.record.id)
            return
        for remark in item.remarks:
            note_warning(self.summary, item.place, *remark)
        self._batch.append(_Item(entry._replace(label=item.place), history, earlier))
        self._characters += len(entry.record.text) + len(entry.record.metadata or "")
        if len(self._batch) >= self._most_items or self._characters >= self._most_characters:
            self._flush()

    def finish(self) -> ImportSummary:
        """Links go in last where they point further down the file."""
        self._flush()
        if self._writer is None:
            return self.summary
        for scope, name, place, links in self._scratch.queued():
            for field, value in links.items():
                try:
                    self._writer.update(scope, name, {field: value})
                except ValueError as error:
                    kind = (
                        "an unknown memory" if isinstance(error, UnknownMemoryError) else "itself"
                    )
                    reason = f"a link that leads to {kind} (its memory is in)"
                    note_skip(self.summary, place, reason, str(error))
        return self.summary

    def _history(self, fields: dict[str, Any]) -> History | None:
        since, count, last = (fields.pop(name, None) for name in History._fields)
        if since is None and last is None and not count:
            return None

        def instant(value: object, name: str) -> int | None:
            return None if value is None else parse_instant(value, self._store.zone, name)

        return History(
            BEGINNING if since == ALWAYS else instant(since, "superseded_at"),
            min(check_count(count or 0, "access_count", 0), _MAX_COUNT),
            instant(last, "last_accessed"),
        )

    def _flush(self) -> None:
        by_scope = defaultdict(list)
        for item in self._batch:
            by_scope[item.entry.scope].append(item)
        self._batch, self._characters = [], 0
        by_scope.update({scope: self._resolved(scope, items) for scope, items in by_scope.items()})
        entries = [entry for scope, items in by_scope.items() for entry in self._plan(scope, items)]
        if self._writer:
            self._writer.put(entries)
            for scope, items in by_scope.items():
                if histories := {one.entry.record.id: one.history for one in items if one.history}:
                    self._writer.restore(scope, histories)

    def _resolved(self, scope: str, items: list[_Item]) -> list[_Item]:
        with self._store.database.reading() as db:
            rows = [(item.entry, item.earlier_ids) for item in items]
            entries = list(self._earlier.resolve(ScopeReader(db, scope), rows))
        return [item._replace(entry=entry) for item, entry in zip(items, entries, strict=True)]

    def _plan(self, scope: str, items: list[_Item]) -> Iterator[Entry]:
        records = [item.entry.record for item in items]
        wanted = {
            name for one in records for name in (one.id, one.supersedes, *one.sources) if name
        }
        with self._store.database.reading() as db:
            stored = ScopeReader(db, scope).by_id(wanted)
        tally(self.summary.scopes, scope, len(items))
        self.summary.undated += sum(record.timestamp is None for record in records)
        added: set[str] = set()
        for entry in (item.entry for item in items):
            record, old = entry.record, stored.get(entry.record.id)
            if old and (entry.only_if_new or old.record == record):
                self.summary.unchanged += 1
                continue
            self.summary.replaced += bool(old)
            self.summary.added += not old
            yield entry._replace(record=self._with_safe_links(entry, old, stored.keys(), added))
            added.add(record.id)

    def _with_safe_links(
        self, entry: Entry, old: Stored | None, stored: Container[str], added: set[str]
    ) -> Record:
        """A new memory's links to those before it can close no cycle. Any others wait."""
        record, waiting = entry.record, {}
        targets = {"supersedes": [record.supersedes], "derived_from": record.sources}
        for field, names in targets.items():
            value = getattr(record, field)
            before: Any = old and getattr(old.record, field)
            is_known = all(name in stored or name in added for name in names)
            if value is not None and value != before and (old or not is_known):
                waiting[field] = value
                record = record._replace(**{field: before})
        if waiting:
            self._scratch.put([entry.scope, record.id, entry.label, waiting])
        return record
