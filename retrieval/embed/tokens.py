"""A text's words with a vector each, for matching a query word by word."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.arrays import Array
from retrieval.text.english import STOP_WORDS

_WORD = re.compile(r"[^\W_]+")


class Tokens(NamedTuple):
    """The words that carry meaning, in order. Punctuation and stop words are left out."""

    words: list[str]
    vectors: Array
    """A row for each word: what the model made of it in this text."""

    @staticmethod
    def of(text: str, offsets: Sequence[tuple[int, int]], vectors: Array) -> "Tokens":
        """From a model's own tokens, which may be pieces of words, and their places in `text`."""
        kept = [
            at
            for at, (start, end) in enumerate(offsets)
            if _WORD.match(word := text[start:end].lower()) and word not in STOP_WORDS
        ]
        return Tokens([text[slice(*offsets[at])] for at in kept], vectors.take(kept, axis=0))

    def strongest(self, count: int) -> "Tokens":
        """At most `count` of them. A longer vector has more say in the text's meaning."""
        kept = np.sort((-np.vecdot(self.vectors, self.vectors)).argsort(kind="stable")[:count])
        return Tokens([self.words[at] for at in kept], self.vectors.take(kept, axis=0))

    def to_bits(self) -> bytes:
        """The form that is stored: only the sign of each number."""
        return np.packbits(self.vectors > 0, axis=1).tobytes()
