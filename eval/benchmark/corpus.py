"""Corpora of any size, from real text and its real embeddings."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from retrieval.eval.datasets.public import load_public

from retrieval.embed.base import DEFAULT_MODEL, Model, Vectors, unit
from retrieval.embed.tokens import split_bits
from retrieval.text.passages import PASSAGE_BYTES, with_speaker

TEAMS = 100
"""Each memory is in one, so a filter on a team leaves 1%."""
SCOPE_SIZE = 200
NOW = datetime(2024, 2, 1)

_SETS = ("locomo", "realtalk", "memora", "longmemeval", "lifebench-en", "hotpotqa")
_TURNS_A_SESSION = 20
_BATCH = 5000
"""Chroma takes no more at once."""


class Batch(NamedTuple):
    memories: list[dict[str, Any]]
    texts: list[str]
    """As they are embedded and indexed: with the speaker."""
    vectors: Vectors
    tokens: list[bytes]


class Corpus:
    """Memory n is the same at every size. Past the real ones, each is half of two real ones.

    A memory has one passage, so that every system holds the same vectors.
    """

    def __init__(self, folder: Path, model: Model) -> None:
        datasets = [load_public(folder, name) for name in _SETS]
        memories = (memory for one in datasets for memory in one.memories)
        spoken = dict.fromkeys((memory["text"], memory.get("speaker")) for memory in memories)
        self._real = [one for one in spoken if len(one[0].encode()) <= PASSAGE_BYTES]
        self._model = model
        self._vectors: Vectors = np.zeros((0, 0), np.float32)
        self._tokens: list[bytes] = []
        asked = dict.fromkeys(question.text for one in datasets[:-1] for question in one.questions)
        self.questions: list[str] = np.random.default_rng(0).permutation(list(asked)).tolist()

    def batches(self, size: int, in_scopes: bool = False) -> Iterator[Batch]:
        """`in_scopes` divides the memories among the scopes u0, u1 and so on."""
        self._embed(min(size, len(self._real)))
        for first in range(0, size, _BATCH):
            numbers = np.arange(first, min(first + _BATCH, size))
            rounds, left = np.divmod(numbers, len(self._real))
            right = (left + rounds * 7919) % len(self._real)
            memories = list(map(self._memory, numbers.tolist(), left.tolist(), right.tolist()))
            if in_scopes:
                memories = [one | {"scope": f"u{int(one['id']) // SCOPE_SIZE}"} for one in memories]
            texts = [with_speaker(one["text"], one["speaker"]) for one in memories]
            tokens = list(map(self._half_of_each, left.tolist(), right.tolist()))
            yield Batch(memories, texts, unit(self._vectors[left] + self._vectors[right]), tokens)

    def _embed(self, count: int) -> None:
        """Only as many real memories as are needed, so that a small scenario starts quickly."""
        while (done := len(self._tokens)) < count:
            texts = [with_speaker(*one) for one in self._real[done : min(done + _BATCH, count)]]
            vectors, tokens = self._model.embed_passages(texts)
            self._vectors = np.vstack([self._vectors, unit(vectors)]) if done else unit(vectors)
            self._tokens += tokens or [b""] * len(texts)

    def _half_of_each(self, left: int, right: int) -> bytes:
        width = self._vectors.shape[1] // 8
        if left == right:
            return self._tokens[left]
        one, other = (split_bits(self._tokens[at], width)[0] for at in (left, right))
        return one[: len(one) // width // 2 * width] + other[len(other) // width // 2 * width :]

    def _memory(self, number: int, left: int, right: int) -> dict[str, Any]:
        text, speaker = self._real[left]
        if left != right:
            other = self._real[right][0]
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
    """The default embedder's real answers at no cost, for timing everything else.

    A query that is not `known` is put to `model` once. The stores that it fills also open with
    the default embedder itself.
    """

    name = DEFAULT_MODEL
    gives_tokens = reads_latin_only = True

    def __init__(self, known: dict[str, tuple[Vectors, Any]], model: Model | None = None) -> None:
        self.known = known
        self._model = model
        self._passages: dict[str, tuple[Vectors, bytes]] = {}

    def expect(self, batch: Batch) -> None:
        embedded = zip(batch.vectors, batch.tokens, strict=True)
        self._passages = dict(zip(batch.texts, embedded, strict=True))

    def embed_documents(self, texts: list[str]) -> Vectors:
        return self.embed_passages(texts)[0]

    def embed_passages(self, texts: list[str]) -> tuple[Vectors, list[bytes]]:
        found = [self._passages[text] for text in texts]
        return np.array([vector for vector, _ in found]), [tokens for _, tokens in found]

    def embed_query(self, text: str) -> Vectors:
        return self.embed_turn(text)[0]

    def embed_turn(self, text: str) -> tuple[Vectors, Any]:
        # memsift puts "I" for a speaker's name, so a warm-up meets some texts for the first time.
        if text not in self.known and self._model:
            vector, tokens = self._model.embed_turn(text)
            self.known[text] = unit(vector), tokens
        return self.known[text]
