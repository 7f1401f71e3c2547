"""Move a store to another embedder while it is searched and written to."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import numpy as np
from tqdm import tqdm

from retrieval.embed.base import unit
from retrieval.embed.encoder import Encoder
from retrieval.errors import EmbedderError
from retrieval.index import saving
from retrieval.memory import Stored
from retrieval.pipeline.binding import Binding, stored_probes
from retrieval.pipeline.items import Entry
from retrieval.pipeline.writing import embed_memories
from retrieval.store import catalog, generations
from retrieval.store.base import Connection, Database
from retrieval.store.catalog import EmbedderRecord
from retrieval.store.reader import ScopeReader
from retrieval.store.snapshots import BLOCK

_BATCH = 256
_ROUNDS = 5


def reembed(
    database: Database, target: Binding, zone: tzinfo, switched: Callable[[], None], progress: bool
) -> int:
    """Returns how many memories got new vectors. An interrupted run is resumed."""
    move, done = _Move.begin(database, target), 0
    if move:
        done = move.run(progress)
    switched()
    # Also after a run that was interrupted here.
    with database.reading() as db:
        names = catalog.scope_names(db)
    for name in names:
        _tidy(database, name, zone)
    database.scrub()
    return done


def _is_same(record: EmbedderRecord, encoder: Encoder | None) -> bool:
    return encoder.gives(stored_probes(record)) if encoder else record.name is None


class _Move:
    def __init__(
        self, database: Database, old: EmbedderRecord, new: EmbedderRecord, encoder: Encoder | None
    ) -> None:
        self._database = database
        self._new = new
        self._encoder = encoder
        self._seen: dict[str, object] = {}
        """The state in which each scope was when its last pass began."""
        is_cut = encoder and encoder.gives(unit(stored_probes(old)[:, : new.dimensions]))
        self._cut_from = old.dimensions if is_cut else None
        """Set if the new vectors are the old ones truncated, so that nothing need be embedded."""

    @staticmethod
    def begin(database: Database, target: Binding) -> "_Move | None":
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

    def _read(self, scope: ScopeReader, after: int) -> tuple[list[Stored], list[bytes]] | None:
        """The next memories to embed, with their old vectors if those need only be cut."""
        serials = (
            generations.lacking(scope, self._new.generation, after, _BATCH) if self._encoder else []
        )
        if not serials:
            return None
        return scope.by_serial(serials), scope.vectors(serials) if self._cut_from else []

    def _embed(self, memories: list[Stored], old: list[bytes]) -> list[tuple[int, bytes]]:
        if self._encoder and not old:
            entries = [Entry("", one.record, f"memory {one.record.id!r}") for one in memories]
            vectors = embed_memories(self._encoder, entries, [one.spans for one in memories])
        else:
            whole = (np.frombuffer(data, "<f2").reshape(-1, self._cut_from or 1) for data in old)
            vectors = [
                unit(one[:, : self._new.dimensions]).astype("<f2").tobytes() for one in whole
            ]
        return [(one.serial, data) for one, data in zip(memories, vectors, strict=True)]


def _tidy(database: Database, name: str, zone: tzinfo) -> None:
    """Drop the old vectors and renew the snapshots, a block at a time so that writers get in."""
    with database.reading() as db:
        scope = ScopeReader(db, name)
        blocks = saving.blocks_of(range(scope.next_serial))
        due = saving.due(scope, zone, blocks)
    for block in blocks:
        with database.writing() as db:
            generations.drop_older(ScopeReader(db, name), block * BLOCK, (block + 1) * BLOCK)
    saving.save(database, name, zone, due)
