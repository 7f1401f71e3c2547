"""Tie a Retriever's embedder to the one that its store was written with."""

import os
from typing import Literal, NamedTuple

import numpy as np

from retrieval.embed.base import DEFAULT_MODEL, Embedder
from retrieval.embed.encoder import OBJECT_PREFIX, Encoder
from retrieval.errors import EmbedderError
from retrieval.store import catalog
from retrieval.store.base import Database
from retrieval.store.catalog import EmbedderRecord

EmbedderChoice = str | os.PathLike[str] | Embedder | Literal[False] | None


class Bound(NamedTuple):
    """An encoder that is known to give the vectors of `record`. None is keywords only."""

    record: EmbedderRecord
    encoder: Encoder | None


class Binding:
    def __init__(
        self, choice: EmbedderChoice, dimensions: int | None = None, threads: int | None = None
    ) -> None:
        self._choice = choice
        self._dimensions = dimensions
        self._threads = threads
        self._given = (
            None if choice is None or choice is False else Encoder(choice, dimensions, threads)
        )
        self._bound: Bound | None = None

    @property
    def is_default_model(self) -> bool:
        return bool(
            self._bound and self._bound.encoder and self._bound.encoder.name == DEFAULT_MODEL
        )

    def check(self, database: Database) -> None:
        """Refuse a wrong embedder at once, but load no model that only has the right name."""
        with database.reading() as db:
            record = catalog.active_embedder(db)
        if record is None:
            return
        name = self._given.name if self._given else record.name
        by_name = name == record.name and not (self._given and self._given.is_loaded)
        if not by_name or self._dimensions not in (None, record.dimensions):
            self.refresh(database)

    def get(self, database: Database) -> Bound:
        return self._bound or self.refresh(database)

    def refresh(self, database: Database) -> Bound:
        """Bind to the store's present embedder, or propose one to a store that has none yet."""
        with database.reading() as db:
            record = catalog.active_embedder(db)
        if record is None:
            self._bound = self._bound or self.propose(generation=1)
        elif self._bound is None or self._bound.record != record:
            self._bound = Bound(record, self._encoder_for(record, database.label))
        return self._bound

    def propose(self, generation: int) -> Bound:
        if self._choice is False:
            return Bound(EmbedderRecord(generation, None, None, None), None)
        encoder = self._given or Encoder(DEFAULT_MODEL, self._dimensions, self._threads)
        probes = encoder.probes
        record = EmbedderRecord(
            generation, encoder.name, probes.shape[1], probes.astype("<f4").tobytes()
        )
        return Bound(record, encoder)

    def follow(self, other: "Binding") -> None:
        """Take over the other's embedder, after the store has moved to it."""
        self._choice, self._dimensions, self._given = other._choice, other._dimensions, other._given
        self._bound = None

    def forget_queries(self) -> None:
        if self._bound and self._bound.encoder:
            self._bound.encoder.forget_queries()

    def _encoder_for(self, record: EmbedderRecord, store: str) -> Encoder | None:
        if self._choice is False or (self._given is None and record.name is None):
            return None
        if self._given:
            encoder = self._given
            if self._dimensions is None and encoder.name == record.name:
                encoder = encoder.cut_to(record.dimensions)
        elif record.name and not record.name.startswith(OBJECT_PREFIX):
            encoder = Encoder(record.name, self._dimensions or record.dimensions, self._threads)
        else:
            raise EmbedderError(
                f"{store} was written with your own embedder ({record.name}). Pass it as "
                "embedder=, or use embedder=False to search by keywords."
            )
        if not encoder.gives(stored_probes(record)):
            raise EmbedderError(
                f"{store} holds {record.contents}, but the embedder {encoder.name} "
                f"({encoder.probes.shape[1]} dimensions) gives others. Open it with its own "
                "embedder, or move it to this one with `memsift reembed`."
            )
        return encoder


def stored_probes(record: EmbedderRecord) -> np.ndarray:
    return np.frombuffer(record.probes or b"", "<f4").reshape(-1, record.dimensions or 1)
