"""Move a store to another embedder while it is searched and written to."""

from datetime import tzinfo
from typing import Any

from tqdm import tqdm

from retrieval.admin.filling import BATCH, Filler
from retrieval.embed.base import are_alike, unit
from retrieval.embed.encoder import Encoder
from retrieval.embed.names import OBJECT_PREFIX, split_name
from retrieval.errors import EmbedderError
from retrieval.index import saved
from retrieval.open_store import OpenStore
from retrieval.store import catalog, generations
from retrieval.store.base import Connection, Database
from retrieval.store.catalog import EmbedderRecord
from retrieval.store.reader import ScopeReader
from retrieval.store.snapshots import BLOCK
from retrieval.store_embedder import EmbedderChoice, StoreEmbedder

_ROUNDS = 5
_IDENTICAL_COSINE = 0.9999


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
    """The name counts too, because the store loads its embedder by it. An object has none."""
    if encoder is None:
        return record.name is None
    is_named_alike = encoder.name == record.name or encoder.name.startswith(OBJECT_PREFIX)
    return is_named_alike and encoder.gives(record.probe_vectors)


def _can_keep_vectors(old: EmbedderRecord, new: EmbedderRecord) -> bool:
    """Whether the new vectors are the old ones, whole or truncated."""
    probes = unit(old.probe_vectors[:, : new.dimensions])
    if old.name == new.name:
        return are_alike(probes, new.probe_vectors)
    # The probes are queries, so they do not show a change to the prefix of documents.
    prefixes = {split_name(one.name or "")[1].document for one in (old, new)}
    # Under another name, a model that is only alike may be a fine-tuned or a quantised copy.
    return len(prefixes) == 1 and are_alike(probes, new.probe_vectors, _IDENTICAL_COSINE)


class _Move:
    def __init__(
        self, database: Database, old: EmbedderRecord, new: EmbedderRecord, encoder: Encoder | None
    ) -> None:
        self._database = database
        self._new = new
        self._seen: dict[str, object] = {}
        """The state in which each scope was when its last pass began."""
        is_cut = encoder and _can_keep_vectors(old, new)
        self._filler = encoder and Filler(
            database, encoder, new.generation, "vectors", new.dimensions if is_cut else None
        )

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
            total = generations.count_lacking(db, "vectors", self._new.generation)
        done = 0
        with tqdm(
            desc="embedding", total=total, disable=None if progress else True, leave=False
        ) as bar:
            for _ in range(_ROUNDS):
                before, done = done, done + self._pass(bar)
                if done - before <= BATCH:
                    break
        # The last few are embedded under the lock, so that a busy writer cannot hold it off.
        with self._database.writing(alone=True) as db:
            if generations.pending(db) != self._new:
                raise EmbedderError("Another re-embedding of this store has overtaken this one.")
            if self._filler:
                scopes = (ScopeReader(db, name) for name in self._changed(db))
                done += sum(map(self._filler.fill_locked, scopes))
            generations.activate(db, self._new.generation)
        return done

    def _changed(self, db: Connection) -> list[str]:
        earlier, self._seen = self._seen, generations.revisions(db)
        return [name for name, state in self._seen.items() if earlier.get(name) != state]

    def _pass(self, bar: "tqdm[Any]") -> int:
        with self._database.reading() as db:
            names = self._changed(db)
        return sum(self._filler.fill(name, bar.update) for name in names) if self._filler else 0


def _tidy(database: Database, name: str, zone: tzinfo) -> None:
    """Drop the old vectors and renew the snapshots, a block at a time so that writers get in."""
    with database.reading() as db:
        scope = ScopeReader(db, name)
        blocks = saved.blocks_of(range(scope.next_serial))
        due = saved.due(scope, zone, blocks)
    for block in blocks:
        with database.writing([name]) as db:
            generations.drop_older(ScopeReader(db, name), block * BLOCK, (block + 1) * BLOCK)
    saved.save(database, name, zone, due)
