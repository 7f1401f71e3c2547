"""What memsift asks of an embedding model."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from retrieval.embed.tokens import Tokens

Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def unit(vectors: NDArray[Any]) -> Vectors:
    """Of length 1 along the last axis. A vector of zeros stays one."""
    wide = vectors.astype(np.float32)
    wide /= np.maximum(np.linalg.norm(wide, axis=-1, keepdims=True), 1e-30)
    return wide


@runtime_checkable
class Embedder(Protocol):
    """Any model with LangChain's two methods. Vectors may be lists or arrays, of any length."""

    def embed_documents(self, texts: list[str], /) -> Any:
        """One vector for each text."""

    def embed_query(self, text: str, /) -> Any:
        """One vector."""


class Model(Embedder):
    """An embedder that says what it can do. Every back end returns one."""

    name: str
    """What a store records, so that it can load the model again."""
    is_thread_safe = False
    """Several threads may embed at once, and gain by it."""
    reads_latin_only = False
    """Its vectors of text in other scripts mean nothing."""
    gives_tokens = False
    """It has a vector for each token too, and implements `embed_passages` and `embed_turn`."""

    def embed_probes(self, texts: list[str], for_search: bool) -> Any:
        """`embed_query` of each text. A server gets as long as for a write, unless `for_search`."""
        return [self.embed_query(text) for text in texts]

    def embed_passages(self, texts: list[str]) -> tuple[Any, list[bytes] | None]:
        """As `embed_documents`, with each text's token data if the model gives any."""
        return self.embed_documents(texts), None

    def embed_turn(self, text: str) -> tuple[Any, Tokens | None]:
        """As `embed_query`, with the text's token vectors if the model gives any."""
        return self.embed_query(text), None
