"""What token matching needs from a model's output: sign bits for a passage, floats for a query.

A token is a word or a piece of one. `offsets` say where each lies in the text, and are empty for
the marks that a model adds.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.core.arrays import Array
from retrieval.text.english import STOP_WORDS
from retrieval.text.terms import terms

_PASSAGE_TOKENS = 64
_QUERY_TOKENS = 48
_WORD = re.compile(r"[^\W_]+")

Offsets = Sequence[tuple[int, int]]


class Tokens(NamedTuple):
    """A query's tokens."""

    vectors: Array
    strengths: Array
    """The squared length of each vector. A longer one has more say in the text's meaning."""
    terms: list[list[str]]
    """The keywords of the word that each token belongs to."""


def query_tokens(text: str, offsets: Offsets, vectors: Array) -> Tokens | None:
    strengths = np.vecdot(vectors, vectors)
    kept = [at for at in _strongest_first(strengths) if offsets[at][1]][:_QUERY_TOKENS]
    if not kept:
        return None
    words = list(_WORD.finditer(text, 0, max(end for _, end in offsets)))
    ends, found = [word.end() for word in words], []
    for start in (offsets[at][0] for at in kept):
        at = bisect_right(ends, start)
        found.append(terms(words[at][0]) if at < len(words) and words[at].start() <= start else [])
    return Tokens(vectors.take(kept, axis=0), strengths.take(kept), found)


def passage_bits(text: str, offsets: Offsets, vectors: Array) -> bytes:
    """The sign of each number, for the tokens that carry meaning. This is what the store keeps.

    Leaving out punctuation, stop words and repeats halves the size, and costs almost no quality.
    """
    kept: dict[tuple[str, bool], int] = {}
    for at in _strongest_first(np.vecdot(vectors, vectors)):
        start, end = offsets[at]
        piece, is_inside = text[start:end].lower(), text[start - 1 : start].isalnum()
        is_slight = piece in STOP_WORDS or (len(piece) == 1 and "a" <= piece <= "z")
        if piece.isalnum() and (is_inside or not is_slight):
            kept.setdefault((piece, is_inside), at)
    chosen = list(kept.values())[:_PASSAGE_TOKENS] or [0]
    return np.packbits(vectors.take(chosen, axis=0) > 0, axis=1).tobytes()


def _strongest_first(strengths: Array) -> list[int]:
    order: list[int] = (-strengths).argsort(kind="stable").tolist()
    return order
