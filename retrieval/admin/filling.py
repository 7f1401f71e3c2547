"""Embed the stored memories that lack vectors or token data, while the store is in use."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from retrieval.embed.base import unit
from retrieval.embed.encoder import Encoder
from retrieval.memory import Stored
from retrieval.store import generations
from retrieval.store.base import Database
from retrieval.store.generations import Derived, Embedded
from retrieval.store.reader import ScopeReader
from retrieval.write.drafts import embed_memories
from retrieval.write.entries import Entry

BATCH = 256


class _Batch(NamedTuple):
    last_serial: int
    to_embed: list[Stored]
    made: dict[int, Embedded]


class Filler(NamedTuple):
    """Each batch is written in a transaction of its own, so an interrupted run loses little."""

    database: Database
    encoder: Encoder
    generation: int
    table: Derived
    """A memory is embedded if it has nothing of `generation` there."""
    cut_to: int | None = None
    """Set if the new vectors are the active ones truncated, so that nothing need be embedded."""

    def fill(self, name: str, advance: Callable[[int], object]) -> int:
        """One pass over a scope, with no lock held while embedding. Returns how many were done."""
        after, done = -1, 0
        while True:
            with self.database.reading() as db:
                read = ScopeReader(db, name)
                batch = self._read(read, after)
            if batch is None:
                return done
            embedded = self._embed(batch)
            with self.database.writing([name]) as db:
                if (scope := ScopeReader(db, name)).lineage == read.lineage:
                    generations.fill(scope, self.generation, embedded, read.revision)
            after, done = batch.last_serial, done + len(embedded)
            advance(len(embedded))

    def fill_locked(self, scope: ScopeReader) -> int:
        """The same inside the caller's write, so that nothing is left lacking when it commits."""
        after, done = -1, 0
        while batch := self._read(scope, after):
            embedded = self._embed(batch)
            generations.fill(scope, self.generation, embedded, scope.revision)
            after, done = batch.last_serial, done + len(embedded)
        return done

    def _read(self, scope: ScopeReader, after: int) -> _Batch | None:
        serials = generations.lacking(scope, self.table, self.generation, after, BATCH)
        if not serials:
            return None
        memories = scope.by_serial(serials)
        made = dict(self._cut(scope, memories)) if self.cut_to else {}
        return _Batch(serials[-1], [one for one in memories if one.serial not in made], made)

    def _cut(
        self, scope: ScopeReader, memories: Sequence[Stored]
    ) -> Iterator[tuple[int, Embedded]]:
        old = zip(scope.vectors_by_memory(memories), scope.tokens_by_memory(memories), strict=True)
        for stored, (vectors, tokens) in zip(memories, old, strict=True):
            if vectors is not None and tokens is not None:
                yield stored.serial, Embedded(unit(vectors[:, : self.cut_to]), tokens)

    def _embed(self, batch: _Batch) -> dict[int, Embedded]:
        entries = [Entry("", one.record, f"memory {one.record.id!r}") for one in batch.to_embed]
        embedded = embed_memories(self.encoder, entries, [one.spans for one in batch.to_embed])
        return batch.made | {
            one.serial: own for one, own in zip(batch.to_embed, embedded, strict=True)
        }
