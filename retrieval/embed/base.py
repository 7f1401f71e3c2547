"""What memsift asks of an embedding model."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from retrieval.embed.tokens import Tokens

Vectors = NDArray[np.float32]

DEFAULT_MODEL = "memsift-embedder-1"
"""It ships in the package. Stores record this name, so other weights need another one."""
DEFAULT_DIMENSIONS = 384
STOCK_MODEL = "Xenova/all-MiniLM-L6-v2"
"""The model that ours was trained from. Stores of 0.1.0 and 0.2.0 have it by default."""
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Part of the store's format: a store knows its embedder by the vectors of these texts.
PROBES = (
    "The spare key is in the blue tin by the back door.",
    "When did we last deploy the billing service?",
    "She prefers window seats and never drinks coffee after noon.",
    "Die Rechnung 4012 wurde am Montag bezahlt.",
)
_SAME_MODEL_COSINE = 0.98


def unit(vectors: NDArray[Any]) -> Vectors:
    """Of length 1 along the last axis. A vector of zeros stays one."""
    wide = vectors.astype(np.float32)
    wide /= np.maximum(np.linalg.norm(wide, axis=-1, keepdims=True), 1e-30)
    return wide


def are_alike(probes: Vectors, others: Vectors, least: float = _SAME_MODEL_COSINE) -> bool:
    """Whether one model gave both sets of probes, allowing for CPUs that round differently.

    A keywords-only store has no probes, and is alike only to another such store.
    """
    if probes.shape != others.shape or not probes.size:
        return probes.shape == others.shape
    return bool(1 - np.square(probes - others).sum(axis=1).mean() / 2 >= least)


def unrelated_cosine(probes: Vectors) -> float:
    """What texts with nothing in common score: near 0 for some models, 0.7 for others."""
    return min(float((probes @ probes.T)[np.triu_indices(len(probes), 1)].mean()), 0.95)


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
