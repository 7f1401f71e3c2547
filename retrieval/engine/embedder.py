"""The embedder of an open store, which must be the one that wrote the store's vectors."""

import os
from typing import Literal, NamedTuple, get_args

from retrieval.api import OnError
from retrieval.core.validation import check_count, suggest
from retrieval.embed.base import DEFAULT_MODEL, Embedder
from retrieval.embed.encoder import Encoder
from retrieval.embed.names import HOSTED_PREFIX, OBJECT_PREFIX
from retrieval.embed.outage import Outage
from retrieval.errors import EmbedderError
from retrieval.store import catalog
from retrieval.store.base import Database
from retrieval.store.catalog import EmbedderRecord
from retrieval.store.codec import encode_probes
from retrieval.store.retries import interruptible, retried

EmbedderChoice = str | os.PathLike[str] | Embedder | Literal[False] | None


class Bound(NamedTuple):
    """An encoder that is known to give the vectors of `record`. None is keywords only."""

    record: EmbedderRecord
    encoder: Encoder | None


class StoreEmbedder:
    def __init__(
        self,
        choice: EmbedderChoice,
        dimensions: int | None = None,
        threads: int | None = None,
        on_error: OnError = "raise",
    ) -> None:
        if on_error not in (known := get_args(OnError)):
            advice = suggest(on_error, known)
            raise ValueError(f"on_embedder_error cannot be {on_error!r}. {advice}")
        self.may_degrade = on_error == "keywords"
        """Whether a search goes on by keywords when the embedder fails."""
        self.outage = Outage()
        dimensions = None if dimensions is None else check_count(dimensions, "dimensions", 1)
        self._choice, self._dimensions, self._threads = choice, dimensions, threads
        self._given: Encoder | None = None
        if choice is not None and choice is not False:
            self._given = Encoder(choice, dimensions, threads)
        self._bound: Bound | None = None

    @property
    def name(self) -> str | None:
        """As the store records it, or "none" for keywords only. None until it is first used."""
        if self._bound is None:
            return None
        return (self._bound.encoder and self._bound.record.name) or "none"

    @property
    def is_thread_safe(self) -> bool:
        """False until a model has been loaded."""
        encoder = self._bound.encoder if self._bound else None
        return bool(encoder and encoder.model.is_thread_safe)

    @retried
    def is_hosted(self, database: Database) -> bool:
        """Whether embedding may cost money. No model is loaded to find out."""
        with database.reading() as db:
            named = self._given or catalog.active_embedder(db)
        return bool(named and named.name and named.name.startswith(HOSTED_PREFIX))

    def check(self, database: Database) -> None:
        """Refuse a wrong embedder when the store is opened.

        A model with the right name is checked on first use instead, so opening does not load it.
        """
        with database.reading() as db:
            record = catalog.active_embedder(db)
        if record is None:
            return
        name = self._given.name if self._given else record.name
        by_name = name == record.name and not (self._given and self._given.is_loaded)
        if by_name and self._dimensions in (None, record.dimensions):
            return
        if self.may_degrade and self._given:
            try:
                self._given.try_once()
            except EmbedderError:
                # The store must open during an outage too. The check is made on first use.
                return
        self.refresh(database)

    def try_once(self, database: Database) -> None:
        """Raise if the embedder fails just now."""
        if encoder := self.refresh(database, for_search=True).encoder:
            encoder.try_once()

    def get(self, database: Database, *, for_search: bool = False) -> Bound:
        return self._bound or self.refresh(database, for_search=for_search)

    @interruptible
    def refresh(self, database: Database, *, for_search: bool = False) -> Bound:
        """Bind to the store's present embedder, or propose one to a store that has none yet.

        A server that must first load its model gets as long as for a write, unless `for_search`.
        """
        with database.reading() as db:
            record = catalog.active_embedder(db)
        if record is None:
            self._bound = self._bound or self.propose(for_search=for_search)
        elif self._bound is None or self._bound.record != record:
            self._bound = Bound(record, self._encoder_for(record, database.label, for_search))
        return self._bound

    def propose(self, *, for_search: bool = False) -> Bound:
        """The chosen embedder, as the first generation."""
        if self._choice is False:
            return Bound(EmbedderRecord(1, None, None, None), None)
        encoder = self._given or Encoder(DEFAULT_MODEL, self._dimensions, self._threads)
        probes = encoder.load_probes(for_search)
        record = EmbedderRecord(1, encoder.name, probes.shape[1], encode_probes(probes))
        return Bound(record, encoder)

    def follow(self, other: "StoreEmbedder") -> None:
        """Take over the other's embedder, after the store has moved to it."""
        self._choice, self._dimensions, self._given = other._choice, other._dimensions, other._given
        self._bound, self.outage = None, Outage()

    def forget_queries(self) -> None:
        if self._bound and self._bound.encoder:
            self._bound.encoder.forget_queries()

    def _encoder_for(self, record: EmbedderRecord, store: str, for_search: bool) -> Encoder | None:
        if self._choice is False or (self._given is None and record.name is None):
            return None
        if self._given:
            encoder = self._given
        elif record.name and not record.name.startswith(OBJECT_PREFIX):
            encoder = Encoder(record.name, self._dimensions or record.dimensions, self._threads)
        else:
            raise EmbedderError(
                f"{store} was written with your own embedder ({record.name}). Pass it as "
                "embedder=, or use embedder=False to search by keywords."
            )
        encoder.load_probes(for_search)
        if self._dimensions is None and encoder.name == record.name:
            encoder = encoder.cut_to(record.dimensions)
        if not encoder.gives(record.probe_vectors):
            raise EmbedderError(
                f"{store} holds {record.contents}, but the embedder {encoder.name} "
                f"({encoder.probes.shape[1]} dimensions) gives others. Open it with its own "
                "embedder, or move it to this one with `memsift reembed`."
            )
        return encoder
