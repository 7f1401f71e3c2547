"""Move a store to another embedder while it is searched and written to."""

from contextlib import nullcontext
from datetime import tzinfo

from retrieval.admin.filling import BATCH, Filler, progress_bar
from retrieval.embed.base import are_alike, unit
from retrieval.embed.encoder import Encoder
from retrieval.embed.names import OBJECT_PREFIX, split_name
from retrieval.engine.embedder import EmbedderChoice, StoreEmbedder
from retrieval.engine.open_store import OpenStore
from retrieval.errors import EmbedderError
from retrieval.index import saved
from retrieval.store import catalog, generations
from retrieval.store.base import Connection, Database
from retrieval.store.catalog import EmbedderRecord
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import interruptible
from retrieval.store.saved_blocks import BLOCK

_ROUNDS = 5
_IDENTICAL_COSINE = 0.9999


@interruptible
def reembed(
    store: OpenStore, embedder: EmbedderChoice, dimensions: int | None, progress: bool
) -> int:
    """Returns how many memories got new vectors. An interrupted run is resumed."""
    store.require_writable()
    database, target = store.database, StoreEmbedder(embedder, dimensions, store.threads)
    done = _move(database, target, progress)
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


def _move(database: Database, target: StoreEmbedder, progress: bool) -> int:
    new, encoder = target.propose()
    with database.writing(alone=True) as db:
        old, pending = catalog.active_embedder(db), catalog.pending_embedder(db)
        if old is None:
            catalog.record_embedder(db, new, active=True)
        if old is None or _is_same(old, encoder):
            return 0
        if pending and _is_same(pending, encoder):
            new = pending
        else:
            new = new._replace(generation=generations.next_generation(db))
            catalog.record_embedder(db, new, active=False)
    cut_to = new.dimensions if encoder and _can_keep_vectors(old, new) else None
    filler = encoder and Filler(database, encoder, new.generation, "vectors", cut_to)
    seen: dict[str, object] = {}

    def catch_up(locked: Connection | None = None) -> int:
        """One pass over the scopes that have changed since the last pass began."""
        with nullcontext(locked) if locked else database.reading() as db:
            states = generations.revisions(db)
        names = [name for name, state in states.items() if seen.get(name) != state]
        seen.update(states)
        return sum(filler.fill(name, bar.update, locked) for name in names) if filler else 0

    with database.reading() as db:
        total, done = generations.count_lacking(db, "vectors", new.generation), 0
    with progress_bar(total, progress) as bar:
        for _ in range(_ROUNDS):
            done += (count := catch_up())
            if count <= BATCH:
                break
        # The last few are embedded under the lock, so that a busy writer cannot hold it off.
        with database.writing(alone=True) as db:
            if catalog.pending_embedder(db) != new:
                raise EmbedderError("Another re-embedding of this store has overtaken this one.")
            done += catch_up(db)
            generations.activate(db, new.generation)
    return done


def _tidy(database: Database, name: str, zone: tzinfo) -> None:
    """Drop the old vectors and save the analysis, a block at a time so that writers get in."""
    with database.reading() as db:
        scope = ScopeReader(db, name)
        blocks = saved.blocks_of(range(scope.next_serial))
        due = saved.due(scope, zone, blocks)
    for block in blocks:
        with database.writing([name]) as db:
            generations.drop_older(ScopeReader(db, name), block * BLOCK, (block + 1) * BLOCK)
    saved.save(database, name, zone, due)
