"""What the models that run on this machine share, whichever library runs them."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from retrieval.embed.base import PROBES, Model, Vectors, unit, unrelated_cosine
from retrieval.embed.layout import Layout
from retrieval.embed.tokens import Offsets, Tokens, passage_bits, query_tokens

T = TypeVar("T")

_NARROW_CONE = 0.3


class Output(NamedTuple):
    """What a model makes of one text."""

    vector: Vectors
    offsets: Offsets
    """Where each token lies in the text, counted from the start of its prefix."""
    states: Vectors
    """Each token's vector."""


class LocalModel(Model):
    layout: Layout
    runtime: str
    """The library that runs it."""

    @abstractmethod
    def run(self, texts: list[str], prefix: str, then: Callable[[str, Output], T]) -> list[T]:
        """Embed the texts, and give what `then` makes of each text and its output.

        Outputs are large, so they are reduced one by one and not collected.
        """

    def embed_documents(self, texts: list[str]) -> Vectors:
        return np.stack(self.run(texts, self.layout.document_prefix, lambda _, out: out.vector))

    def embed_query(self, text: str) -> Vectors:
        return self.run([text], self.layout.query_prefix, lambda _, out: out.vector)[0]

    def embed_passages(self, texts: list[str]) -> tuple[Vectors, list[bytes] | None]:
        if not self.gives_tokens:
            return self.embed_documents(texts), None
        prefix = self.layout.document_prefix

        def reduce(text: str, output: Output) -> tuple[Vectors, bytes]:
            return output.vector, passage_bits(text, *self._tokens(text, prefix, output))

        embedded = self.run(texts, prefix, reduce)
        return np.stack([vector for vector, _ in embedded]), [bits for _, bits in embedded]

    def embed_turn(self, text: str) -> tuple[Vectors, Tokens | None]:
        prefix = self.layout.query_prefix
        [output] = self.run([text], prefix, lambda _, output: output)
        if not self.gives_tokens:
            return output.vector, None
        return output.vector, query_tokens(text, *self._tokens(text, prefix, output))

    def with_prefix(self, text: str, prefix: str) -> str:
        """What the tokenizer is given. It is spared text that is far beyond the model's limit."""
        whole = prefix + text[: 16 * self.layout.max_tokens]
        return whole.lower() if self.layout.lowers_case else whole

    @cached_property
    def token_centre(self) -> Vectors | None:
        """What all of the model's token vectors have in common, if that is much.

        Models such as E5 put every vector in a narrow cone. Most signs would then be the same for
        all tokens, so they are taken after this is subtracted.
        """
        outputs = self.run(list(PROBES), self.layout.query_prefix, lambda _, output: output)
        means = unit(np.array([one.states.mean(axis=0) for one in outputs]))
        centre: Vectors = np.concatenate([one.states for one in outputs]).mean(axis=0)
        return centre if unrelated_cosine(means) > _NARROW_CONE else None

    def _tokens(self, text: str, prefix: str, output: Output) -> tuple[Offsets, Vectors]:
        """Where each token lies in the text itself, and its vector as token matching needs it."""
        offsets = []
        for start, end in output.offsets:
            start, end = max(start - len(prefix), 0), max(end - len(prefix), 0)
            # Some tokenizers count the space before a word as a part of it.
            offsets.append((start + (end - start > 1 and text[start : start + 1] == " "), end))
        centre = self.token_centre
        return offsets, output.states if centre is None else output.states - centre
