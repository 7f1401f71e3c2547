"""Move a store to another embedder while it is searched and written to."""

from datetime import tzinfo
from typing import Any

import numpy as np
from tqdm import tqdm

from retrieval.arrays import Array
from retrieval.embed.base import unit
from retrieval.embed.encoder import Encoder
from retrieval.errors import EmbedderError
from retrieval.index import snapshots
from retrieval.memory import Stored
from retrieval.open_store import OpenStore
from retrieval.store import catalog, generations
from retrieval.store.base import Connection, Database
from retrieval.store.catalog import EmbedderRecord
from retrieval.store.reader import ScopeReader
from retrieval.store.snapshots import BLOCK
from retrieval.store_embedder import EmbedderChoice, StoreEmbedder
from retrieval.write.drafts import embed_memories
from retrieval.write.entries import Entry

_BATCH = 256
_ROUNDS = 5

_Batch = tuple[list[Stored], Array | None]


def reembed(
    store: OpenStore, embedder: EmbedderChoice, dimensions: int | None, progress: bool
) -> int:
    """Returns how many memories got new vectors. An interrupted run is resumed."""
    store.require_writable()
    database, target = store.database, StoreEmbedder(embedder, dimensions, store.threads)
    move = _Move.begin(database, target)
    done = move.run(progress) if move else 0
    store.embedder.follow(target)
    # This runs even if there was nothing to move, as an earlier run may have stopped here.
    with database.reading() as db:
        names = catalog.scope_names(db)
    for name in names:
        _tidy(database, name, store.zone)
    database.scrub()
    return done


def _is_same(record: EmbedderRecord, encoder: Encoder | None) -> bool:
    return encoder.gives(record.probe_vectors) if encoder else record.name is None


class _Move:
    def __init__(
        self, database: Database, old: EmbedderRecord, new: EmbedderRecord, encoder: Encoder | None
    ) -> None:
        self._database = database
        self._new = new
        self._encoder = encoder
        self._seen: dict[str, object] = {}
        """The state in which each scope was when its last pass began."""
        self._is_cut = encoder and encoder.gives(unit(old.probe_vectors[:, : new.dimensions]))
        """Whether the new vectors are the old ones truncated, so that nothing need be embedded."""

    @staticmethod
    def begin(database: Database, target: StoreEmbedder) -> "_Move | None":
        """None if there is nothing to move."""
        new, encoder = target.propose(generation=1)
        with database.writing(alone=True) as db:
            old, pending = catalog.active_embedder(db), generations.pending(db)
            if old is None:
                catalog.record_embedder(db, new, active=True)
            if old is None or _is_same(old, encoder):
                return None
            if pending and _is_same(pending, encoder):
                return _Move(database, old, pending, encoder)
            new = new._replace(generation=generations.next_generation(db))
            catalog.record_embedder(db, new, active=False)
        return _Move(database, old, new, encoder)

    def run(self, progress: bool) -> int:
        with self._database.reading() as db:
            total = generations.count_lacking(db, self._new.generation)
        done = 0
        with tqdm(
            desc="embedding", total=total, disable=None if progress else True, leave=False
        ) as bar:
            for _ in range(_ROUNDS):
                before, done = done, done + self._pass(bar)
                if done - before <= _BATCH:
                    break
        # The last few are embedded under the lock, so that a busy writer cannot hold it off.
        with self._database.writing(alone=True) as db:
            if generations.pending(db) != self._new:
                raise EmbedderError("Another re-embedding of this store has overtaken this one.")
            for name in self._changed(db):
                scope = ScopeReader(db, name)
                while batch := self._read(scope, -1):
                    generations.write(
                        scope, self._new.generation, self._embed(*batch), scope.revision
                    )
                    done += len(batch[0])
            generations.activate(db, self._new.generation)
        return done

    def _changed(self, db: Connection) -> list[str]:
        earlier, self._seen = self._seen, generations.revisions(db)
        return [name for name, state in self._seen.items() if earlier.get(name) != state]

    def _pass(self, bar: "tqdm[Any]") -> int:
        with self._database.reading() as db:
            names, done = self._changed(db), 0
        for name in names:
            after = -1
            while True:
                with self._database.reading() as db:
                    read = ScopeReader(db, name)
                    batch = self._read(read, after)
                if not batch:
                    break
                vectors = self._embed(*batch)
                with self._database.writing() as db:
                    if (scope := ScopeReader(db, name)).lineage == read.lineage:
                        generations.write(scope, self._new.generation, vectors, read.revision)
                after, done = vectors[-1][0], done + len(vectors)
                bar.update(len(vectors))
        return done

    def _read(self, scope: ScopeReader, after: int) -> _Batch | None:
        """The next memories to embed, with their old vectors if those need only be cut."""
        serials = (
            generations.lacking(scope, self._new.generation, after, _BATCH) if self._encoder else []
        )
        if not serials:
            return None
        memories = scope.by_serial(serials)
        passages = sum(len(one.spans) for one in memories)
        return memories, scope.vectors(serials, passages) if self._is_cut else None

    def _embed(self, memories: list[Stored], old: Array | None) -> list[tuple[int, Array]]:
        spans, vectors = [one.spans for one in memories], []
        if old is not None:
            ends = np.cumsum([len(own) for own in spans])
            vectors = np.split(unit(old[:, : self._new.dimensions]), ends[:-1])
        elif self._encoder:
            entries = [Entry("", one.record, f"memory {one.record.id!r}") for one in memories]
            vectors = [one.vectors for one in embed_memories(self._encoder, entries, spans)]
        return [(one.serial, own) for one, own in zip(memories, vectors, strict=True)]


def _tidy(database: Database, name: str, zone: tzinfo) -> None:
    """Drop the old vectors and renew the snapshots, a block at a time so that writers get in."""
    with database.reading() as db:
        scope = ScopeReader(db, name)
        blocks = snapshots.blocks_of(range(scope.next_serial))
        due = snapshots.due(scope, zone, blocks)
    for block in blocks:
        with database.writing() as db:
            generations.drop_older(ScopeReader(db, name), block * BLOCK, (block + 1) * BLOCK)
    snapshots.save(database, name, zone, due)
