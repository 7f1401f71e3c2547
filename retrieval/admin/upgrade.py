"""Give the memories of an earlier release all that this one derives from a memory."""

from retrieval.admin.filling import Filler, progress_bar
from retrieval.embed.names import HOSTED_PREFIX, OBJECT_PREFIX
from retrieval.engine import read
from retrieval.engine.open_store import OpenStore
from retrieval.errors import EmbedderError
from retrieval.store import catalog, generations
from retrieval.store.schema import FORMAT_VERSION
from retrieval.write.writer import Writer


def upgrade(store: OpenStore, progress: bool = False) -> int:
    """Returns how many memories got token data. An interrupted run is resumed."""
    writer, database = Writer(store), store.database
    # Opening only warns if it cannot migrate the store. A write raises.
    with database.writing() as db:
        record = catalog.active_embedder(db)
    # The analysis is saved first, because that takes seconds and every search gains by it.
    for name in read.scopes(store):
        writer.save_snapshots(name)
    if record is None or record.name is None:
        return 0
    with database.reading() as db:
        total = generations.count_lacking(db, "tokens", record.generation)
    if not total:
        return 0
    try:
        record, encoder = store.embedder.refresh(database)
    except EmbedderError:
        # A user's own object cannot be loaded by its name, and gives no token data anyway.
        if (record.name or "").startswith(OBJECT_PREFIX):
            return 0
        raise
    if encoder is None or not encoder.model.gives_tokens:
        return 0
    filler = Filler(database, encoder, record.generation, "tokens")
    with progress_bar(total, progress) as bar:
        return sum(filler.fill(name, bar.update) for name in read.scopes(store))


def why_due(store: OpenStore) -> str | None:
    """Why the store should be upgraded, or None. No model is loaded to find out."""
    with store.database.reading() as db:
        if (format := store.database.format) < FORMAT_VERSION:
            return f"it has format {format}, whose files may still hold what was deleted"
        record = catalog.active_embedder(db)
        if not (record and record.name) or record.name.startswith(HOSTED_PREFIX):
            return None
        # A local model gives token data, a server never does, and an object seldom does.
        if record.name.startswith(OBJECT_PREFIX) and not generations.has_tokens(db):
            return None
        lacking = generations.count_lacking(db, "tokens", record.generation)
    return f"{lacking:,} of its memories have no token data" if lacking else None
