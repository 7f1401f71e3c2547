"""Checked unit vectors from any embedder, loaded on first use."""

import math
import os
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from retrieval.embed.backends import load_embedder
from retrieval.embed.base import PROBES, Embedder, Model, Vectors, are_alike, unrelated_cosine
from retrieval.embed.names import OBJECT_PREFIX, canonical_name
from retrieval.embed.tokens import Tokens
from retrieval.errors import EmbedderError, RetrievalError
from retrieval.system.forks import ForkSafeLock
from retrieval.system.libraries import first_line

_CACHED_QUERIES = 2048
_CACHED_TOKENS = 256
_LONGEST_CACHED = 2500


class _OwnEmbedder(Model):
    """A caller's object. It is trusted with every script, but not with threads."""

    def __init__(self, embedder: Embedder) -> None:
        self.name = OBJECT_PREFIX + type(embedder).__name__
        self._embedder = embedder

    def embed_documents(self, texts: list[str], /) -> Any:
        return self._embedder.embed_documents(texts)

    def embed_query(self, text: str, /) -> Any:
        return self._embedder.embed_query(text)


class Encoder:
    def __init__(
        self,
        embedder: str | os.PathLike[str] | Embedder,
        dimensions: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._model: Model | None = None
        if isinstance(embedder, str | os.PathLike):
            self.name = canonical_name(embedder)
        elif isinstance(embedder, Embedder):
            self._model = embedder if isinstance(embedder, Model) else _OwnEmbedder(embedder)
            self.name = self._model.name
        else:
            raise TypeError(
                "embedder must be a model's name, a folder, False, or an object with "
                f"embed_documents and embed_query, not {type(embedder).__name__}."
            )
        self.dimensions = dimensions
        self._threads = threads
        self._loading = ForkSafeLock()
        self._probes: Vectors | None = None
        # A conversation's earlier messages are needed again on every turn, but only as vectors.
        # Token vectors are far larger, so few are kept.
        self._last_query = lru_cache(_CACHED_TOKENS)(self._query)
        self._cached_vector = lru_cache(_CACHED_QUERIES)(lambda text: self._last_query(text)[0])

    @property
    def is_loaded(self) -> bool:
        return self._model is not None

    @property
    def model(self) -> Model:
        if self._model is None:
            with self._loading:
                if self._model is None:
                    self._model = load_embedder(self.name, self._threads, self.dimensions)
        return self._model

    def cut_to(self, dimensions: int | None) -> "Encoder":
        """The same model with its vectors truncated, if they are longer."""
        if dimensions is None or self.probes.shape[1] <= dimensions:
            return self
        cut = Encoder(self.model, dimensions, self._threads)
        cut._probes = cut._unit(self.probes, len(PROBES))
        return cut

    def documents(self, texts: Sequence[str]) -> Vectors:
        return self.passages(texts)[0]

    def passages(self, texts: Sequence[str]) -> tuple[Vectors, list[bytes] | None]:
        """A vector for each text, and each text's token data if the model gives any."""
        vectors, tokens = self._call("embed_passages", list(texts))
        return self._like_probes(self._unit(vectors, len(texts)), for_search=False), tokens

    def query(self, text: str) -> Vectors:
        is_cached = len(text) <= _LONGEST_CACHED
        return self._cached_vector(text) if is_cached else self._query(text)[0]

    def query_tokens(self, text: str) -> Tokens | None:
        """None if the model gives no token vectors."""
        return self._last_query(text)[1] if self.model.gives_tokens else None

    def try_once(self) -> None:
        """Raise if the model fails just now. No cache answers in its place."""
        self._query(PROBES[0])

    def forget_queries(self) -> None:
        self._cached_vector.cache_clear()
        self._last_query.cache_clear()

    @property
    def probes(self) -> Vectors:
        return self.load_probes(for_search=False)

    def load_probes(self, for_search: bool) -> Vectors:
        """No lock is held, so that a search never waits as long as a write may."""
        if self._probes is None:
            returned = self._call("embed_probes", list(PROBES), for_search)
            self._probes = self._unit(returned, len(PROBES))
        return self._probes

    @cached_property
    def unrelated_cosine(self) -> float:
        return unrelated_cosine(self.probes)

    def gives(self, probes: Vectors) -> bool:
        """Whether this is the model that gave `probes`."""
        return are_alike(probes, self.probes)

    def _query(self, text: str) -> tuple[Vectors, Tokens | None]:
        returned, tokens = self._call("embed_turn", text)
        vector: Vectors = self._like_probes(self._unit([returned], 1), for_search=True)[0]
        vector.flags.writeable = False
        return vector, tokens

    def _like_probes(self, vectors: Vectors, for_search: bool) -> Vectors:
        if vectors.shape[1] != self.load_probes(for_search).shape[1]:
            raise EmbedderError(
                f"The embedder ({self.name}) returned {vectors.shape[1]} dimensions, "
                f"after {self.probes.shape[1]} before."
            )
        return vectors

    def _call(self, method: str, *arguments: object) -> Any:
        model = self.model
        try:
            return getattr(model, method)(*arguments)
        except RetrievalError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise EmbedderError(f"The embedder ({self.name}) raised {cause}") from error

    def _unit(self, returned: object, count: int) -> Vectors:
        try:
            vectors = np.asarray(returned, dtype=np.float32)
        except (TypeError, ValueError):
            vectors = np.zeros(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
            raise EmbedderError(
                f"The embedder ({self.name}) must return one vector for each text, all of one "
                f"length. It did not for {count} text(s)."
            )
        if (self.dimensions or 0) > vectors.shape[1]:
            raise ValueError(
                f"dimensions is {self.dimensions}, but {self.name} gives only {vectors.shape[1]}."
            )
        vectors = vectors[:, : self.dimensions]
        lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
        if not math.isfinite(lengths.sum()):
            raise EmbedderError(f"The embedder ({self.name}) returned NaN or infinity.")
        unit: Vectors = vectors / np.maximum(lengths, np.float32(1e-30))
        return unit
