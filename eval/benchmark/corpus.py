"""Corpora of any size, from real text and its real embeddings."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from retrieval.eval.datasets.model import Dataset
from retrieval.eval.datasets.public import load_public
from retrieval.eval.vector_cache import CachedEmbedder

from retrieval.arrays import Array
from retrieval.embed.base import DEFAULT_MODEL, Model, Vectors, unit
from retrieval.embed.tokens import Tokens
from retrieval.text.passages import PASSAGE_BYTES, with_speaker

TEAMS = 100
"""Each memory is in one, so a filter on a team leaves 1%."""
NOW = datetime(2024, 2, 1)

_SETS = ("locomo", "realtalk", "memora", "longmemeval", "lifebench-en", "hotpotqa")
_TURNS_A_SESSION = 20
_BATCH = 20_000
_EMBEDDED_AT_ONCE = 2000


class Batch(NamedTuple):
    memories: list[dict[str, Any]]
    texts: list[str]
    """As they are embedded and indexed: with the speaker."""
    vectors: Array
    tokens: list[bytes]


class Corpus:
    """Memory n is the same at every size. Past the real ones, each is half of two real ones.

    A memory has one passage, so that every system holds the same vectors.
    """

    def __init__(self, folder: Path, cache: Path) -> None:
        self.model = CachedEmbedder(DEFAULT_MODEL, cache)
        self.folder = folder
        self._vectors: Array = np.zeros((0, 0), np.float32)
        self._tokens: list[bytes] = []

    @cached_property
    def _datasets(self) -> list[Dataset]:
        return [load_public(self.folder, name) for name in _SETS]

    @cached_property
    def real(self) -> list[tuple[str, str | None]]:
        memories = (memory for one in self._datasets for memory in one.memories)
        spoken = dict.fromkeys((memory["text"], memory.get("speaker")) for memory in memories)
        return [one for one in spoken if len(one[0].encode()) <= PASSAGE_BYTES]

    @cached_property
    def queries(self) -> list[str]:
        asked = dict.fromkeys(asked.text for one in self._datasets[:-1] for asked in one.questions)
        return list(np.random.default_rng(0).permutation(list(asked)).tolist())

    def batches(self, start: int, end: int) -> Iterator[Batch]:
        self._embed(end)
        for first in range(start, end, _BATCH):
            numbers = np.arange(first, min(first + _BATCH, end))
            rounds, left = np.divmod(numbers, len(self.real))
            right = (left + rounds * 7919) % len(self.real)
            memories = list(map(self._memory, numbers.tolist(), left.tolist(), right.tolist()))
            texts = [with_speaker(one["text"], one["speaker"]) for one in memories]
            tokens = list(map(self._half_of_each, left.tolist(), right.tolist()))
            yield Batch(memories, texts, unit(self._vectors[left] + self._vectors[right]), tokens)

    def _embed(self, count: int) -> None:
        """Only as many real memories as are needed, so that a small scenario starts quickly."""
        while (done := len(self._tokens)) < min(count, len(self.real)):
            texts = [with_speaker(*one) for one in self.real[done : done + _EMBEDDED_AT_ONCE]]
            vectors, tokens = self.model.embed_passages(texts)
            self._vectors = np.vstack([self._vectors, unit(vectors)]) if done else unit(vectors)
            self._tokens += tokens or [b""] * len(texts)

    def _half_of_each(self, left: int, right: int) -> bytes:
        width = self._vectors.shape[1] // 8
        one, other = self._tokens[left], self._tokens[right]
        return one[: len(one) // width // 2 * width] + other[len(other) // width // 2 * width :]

    def _memory(self, number: int, left: int, right: int) -> dict[str, Any]:
        text, speaker = self.real[left]
        if left != right:
            other = self.real[right][0]
            text = f"{text[: len(text) // 2]} {other[len(other) // 2 :]}"
            text = text.encode()[:PASSAGE_BYTES].decode(errors="ignore")
        session = number // _TURNS_A_SESSION
        return {
            "id": str(number),
            "text": text if text.strip() else "...",
            "speaker": speaker,
            "session": f"s{session}",
            # Spread over two years at every size.
            "timestamp": NOW - timedelta(hours=session * 331 % (730 * 24)),
            "metadata": {"team": number % TEAMS},
        }


class Lookup(Model):
    """An embedder that costs nothing, for timing everything else.

    It gives the real vectors and token data. A query that is not `known` is put to `model` once.
    """

    name = "object Lookup"
    gives_tokens = True

    def __init__(
        self, known: dict[str, tuple[Vectors, Tokens | None]], model: CachedEmbedder | None = None
    ) -> None:
        self.known = known
        self.batch: dict[str, tuple[Vectors, bytes]] = {}
        """By text, the vector and token data of the memories that are being added."""
        self._model = model

    def embed_documents(self, texts: list[str]) -> Array:
        return self.embed_passages(texts)[0]

    def embed_passages(self, texts: list[str]) -> tuple[Array, list[bytes]]:
        found = [self.batch[text] for text in texts]
        return np.array([vector for vector, _ in found]), [tokens for _, tokens in found]

    def embed_query(self, text: str) -> Vectors:
        return self.embed_turn(text)[0]

    def embed_turn(self, text: str) -> tuple[Vectors, Tokens | None]:
        # memsift puts "I" for a speaker's name, so a warm-up meets some texts for the first time.
        if text not in self.known and self._model:
            vector, tokens = self._model.embed_turn(text)
            self.known[text] = unit(vector), tokens
        return self.known[text]
