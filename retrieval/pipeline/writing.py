"""A write: embed outside the lock, then change the store in one transaction."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from typing import Any

import numpy as np

from retrieval.embed.encoder import Encoder
from retrieval.errors import EmbedderError, UnknownMemoryError
from retrieval.index import saving
from retrieval.instants import current_instant
from retrieval.memory import History, Record, Stored
from retrieval.pipeline.binding import Binding, Bound
from retrieval.pipeline.items import Entry
from retrieval.store import catalog
from retrieval.store.base import Connection, Database
from retrieval.store.reader import ScopeReader
from retrieval.store.retrying import Interrupted, retried, retrying
from retrieval.store.writer import Draft, ScopeWriter, count_access
from retrieval.text.passages import split_passages, with_speaker
from retrieval.text.traits import estimate

_PASSAGES_PER_CALL = 256

_Wording = tuple[str, str | None]


class _OutOfDate(Exception):
    """Another writer got in between embedding and writing."""


class Writer:
    def __init__(self, database: Database, binding: Binding, zone: tzinfo) -> None:
        self._zone = zone
        self._database = database
        self._binding = binding

    def put(self, entries: Sequence[Entry]) -> None:
        """Write all or nothing."""
        by_scope: dict[str, dict[str, Entry]] = defaultdict(dict)
        for entry in entries:
            by_scope[entry.scope][entry.record.id] = entry

        def plan(scope: str, existing: Mapping[str, Stored]) -> list[Entry]:
            wanted = by_scope[scope].items()
            return [one for name, one in wanted if not (one.only_if_new and name in existing)]

        def advice() -> str:
            return (
                f"It was if the scope {entries[0].scope!r} now holds what was given for the id "
                f"{entries[0].record.id!r}. Repeating it with the same ids is safe."
            )

        if entries:
            retrying(lambda: self._write(by_scope, plan), advice)

    @retried
    def update(self, scope: str, memory_id: str, changes: Mapping[str, Any]) -> Stored:
        def plan(scope: str, existing: Mapping[str, Stored]) -> list[Entry]:
            if memory_id not in existing:
                raise UnknownMemoryError(memory_id, scope)
            return [Entry(scope, existing[memory_id].record._replace(**changes), repr(memory_id))]

        self._write({scope: [memory_id]}, plan)
        with self._database.reading() as db:
            updated = ScopeReader(db, scope).by_id([memory_id])
        if not updated:
            raise UnknownMemoryError(memory_id, scope)
        return updated[memory_id]

    def remove(self, scope: str, ids: Sequence[str] | None) -> int:
        """Erase these memories, or with None the whole scope."""
        count = 0

        def attempt() -> None:
            nonlocal count
            with self._database.writing() as db:
                writer = ScopeWriter(db, scope, create=False)
                # If an attempt that was in doubt did commit, this one finds nothing.
                count = (writer.erase() if ids is None else writer.delete(ids)) or count
                due = self._due(writer)
            self._tidy({writer: due})

        retrying(attempt)
        return count

    def count_access(self, scope: str, ids: Iterable[str]) -> None:
        # A count that is lost in an outage matters less than one made twice, or a failed recall.
        with suppress(Interrupted), self._database.writing() as db:
            count_access(ScopeReader(db, scope), ids, current_instant())

    @retried
    def restore(self, scope: str, histories: Mapping[str, History]) -> None:
        with self._database.writing() as db:
            writer = ScopeWriter(db, scope, create=False)
            writer.restore(histories)
            due = self._due(writer)
        self._tidy({writer: due})

    @retried
    def save_snapshots(self, name: str, damaged: Iterable[int] = ()) -> None:
        """Those that are missing, as after an upgrade or a crash, and the `damaged` blocks."""
        with self._database.reading() as db:
            scope = ScopeReader(db, name)
            due = saving.due(scope, self._zone, saving.blocks_of(range(scope.next_serial)))
        saving.save(self._database, name, self._zone, sorted({*due, *damaged}))

    def _write(
        self,
        ids: Mapping[str, Iterable[str]],
        plan: Callable[[str, Mapping[str, Stored]], list[Entry]],
    ) -> None:
        """`plan` gives a scope's entries from what is stored, and runs again under the lock."""

        def changes(scope: ScopeReader) -> tuple[list[Entry], dict[str, Stored]]:
            existing = scope.by_id(ids[scope.name])
            stored = {one.record for one in existing.values()}
            return [one for one in plan(scope.name, existing) if one.record not in stored], existing

        prepared: dict[_Wording, Draft] = {}
        bound: Bound | None = None
        while True:
            with self._database.reading() as db:
                pending = [changes(ScopeReader(db, name)) for name in ids]
            if not any(entries for entries, _ in pending):
                return self._database.confirm()
            if reworded := [one for found in pending for one in _reworded(*found)]:
                latest = self._binding.refresh(self._database)
                if bound is None or bound.record != latest.record:
                    bound, prepared = latest, {}
                prepared |= _prepare(
                    [e for e in reworded if e.record.wording not in prepared], bound
                )
            try:
                return self._commit(sorted(ids), changes, prepared, bound)
            except _OutOfDate:
                continue

    def _commit(
        self,
        scopes: Sequence[str],
        changes: Callable[[ScopeReader], tuple[list[Entry], dict[str, Stored]]],
        prepared: Mapping[_Wording, Draft],
        bound: Bound | None,
    ) -> None:
        due = {}
        with self._database.writing() as db:
            if bound is not None:
                _claim(db, bound)
            for name in scopes:
                writer = ScopeWriter(db, name, create=True)
                entries, existing = changes(writer)
                writer.put([_draft(one.record, existing, prepared) for one in entries], existing)
                due[writer] = self._due(writer)
        self._tidy(due)

    def _due(self, writer: ScopeWriter) -> list[int]:
        blocks = {*saving.blocks_of(writer.new_serials), *(one.block for one in writer.dropped)}
        return saving.due(writer, self._zone, sorted(blocks))

    def _tidy(self, due: Mapping[ScopeWriter, list[int]]) -> None:
        """After a commit: leave nothing of what it erased, and save the snapshots that are due."""
        if any(writer.erased_something for writer in due):
            self._database.scrub()
            self._binding.forget_queries()
        for writer, blocks in due.items():
            saving.save(self._database, writer.name, self._zone, blocks, writer.dropped)


def _claim(db: Connection, bound: Bound) -> None:
    """Record the embedder of a new store, or make sure that it is still the store's."""
    if (active := catalog.active_embedder(db)) is None:
        catalog.record_embedder(db, bound.record, active=True)
        active = catalog.active_embedder(db)
    if active != bound.record:
        raise _OutOfDate


def _reworded(entries: Sequence[Entry], existing: Mapping[str, Stored]) -> list[Entry]:
    stored = {name: one.record.wording for name, one in existing.items()}
    return [one for one in entries if stored.get(one.record.id) != one.record.wording]


def _draft(
    record: Record, existing: Mapping[str, Stored], prepared: Mapping[_Wording, Draft]
) -> Draft:
    old = existing.get(record.id)
    if old and old.record.wording == record.wording:
        return Draft(record, old.passage_ends, old.estimated_type, old.estimated_importance, None)
    if record.wording not in prepared:
        raise _OutOfDate
    return prepared[record.wording]._replace(record=record)


def _prepare(entries: Sequence[Entry], bound: Bound) -> dict[_Wording, Draft]:
    if bound.encoder is None and bound.record.name is not None:
        raise EmbedderError(
            f"This store holds vectors from {bound.record.name}, so new text cannot be written "
            "with embedder=False: no search by meaning would ever find it."
        )
    distinct = list({entry.record.wording: entry for entry in reversed(entries)}.values())[::-1]
    spans = [split_passages(entry.record.text) for entry in distinct]
    vectors: Sequence[bytes | None] = [None] * len(distinct)
    if bound.encoder:
        vectors = embed_memories(bound.encoder, distinct, spans)
    return {
        entry.record.wording: Draft(
            entry.record,
            json.dumps([end for _, end in own]) if len(own) > 1 else None,
            *estimate(entry.record.text),
            data,
        )
        for entry, own, data in zip(distinct, spans, vectors, strict=True)
    }


def embed_memories(
    encoder: Encoder, entries: Sequence[Entry], spans: Sequence[Sequence[tuple[int, int]]]
) -> list[bytes]:
    """Each memory's passage vectors, as they are stored."""
    passages = [
        (with_speaker(entry.record.text[start:end], entry.record.speaker), entry.label)
        for entry, own in zip(entries, spans, strict=True)
        for start, end in own
    ]
    vectors = (
        vector.tobytes()
        for at in range(0, len(passages), _PASSAGES_PER_CALL)
        for vector in _embed(encoder, passages[at : at + _PASSAGES_PER_CALL]).astype("<f2")
    )
    return [b"".join(next(vectors) for _ in own) for own in spans]


def _embed(encoder: Encoder, passages: Sequence[tuple[str, str]]) -> np.ndarray:
    """On failure, halve the batch until the passage at fault can be named."""
    try:
        return encoder.documents([text for text, _ in passages])
    except EmbedderError as error:
        failure = error
    first, last, half = passages[0][1], passages[-1][1], len(passages) // 2
    if first != last:
        _embed(encoder, passages[:half])
        _embed(encoder, passages[half:])
    where = first if first == last else f"{first} to {last}"
    raise EmbedderError(
        f"Cannot embed {where}; nothing was written. {failure}"
    ) from failure.__cause__
