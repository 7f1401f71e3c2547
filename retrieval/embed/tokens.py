"""What token matching needs from a model's output: sign bits for a passage, floats for a query.

A token is a word or a piece of one. `offsets` say where each lies in the text, and are empty for
the marks that a model adds.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.core.arrays import Array, best_positions
from retrieval.text.english import STOP_WORDS
from retrieval.text.sentences import split_sentences
from retrieval.text.terms import terms

_PASSAGE_TOKENS = 64
_QUERY_TOKENS = 48
_MOST_SENTENCES = 255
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
    strongest = best_positions(strengths, len(vectors)).tolist()
    if not (kept := [at for at in strongest if offsets[at][1]][:_QUERY_TOKENS]):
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
    If there are several sentences, the signs of each one's mean follow, and then their count.
    """
    kept: dict[tuple[str, bool], int] = {}
    for at in best_positions(np.vecdot(vectors, vectors), len(vectors)).tolist():
        start, end = offsets[at]
        piece, is_inside = text[start:end].lower(), text[start - 1 : start].isalnum()
        is_slight = piece in STOP_WORDS or (len(piece) == 1 and "a" <= piece <= "z")
        if piece.isalnum() and (is_inside or not is_slight):
            kept.setdefault((piece, is_inside), at)
    chosen = list(kept.values())[:_PASSAGE_TOKENS] or [0]
    means = [vectors[own].sum(axis=0) for own in sentence_tokens(text, offsets)]
    signs = np.packbits(np.vstack([vectors.take(chosen, axis=0), *means]) > 0, axis=1).tobytes()
    return signs + bytes([len(means)]) if means else signs


def split_bits(data: bytes | None, width: int) -> tuple[bytes, bytes]:
    """The tokens' signs and the sentences', at `width` bytes each. Empty if they are unsound."""
    if not data or (extra := len(data) % width) > 1:
        return b"", b""
    middle = max(len(data) - extra * (1 + data[-1] * width), 0)
    return data[:middle], data[middle : len(data) - extra]


def sentence_tokens(text: str, offsets: Offsets) -> list[slice]:
    """The tokens of each sentence, if there are several."""
    if not 1 < len(spans := split_sentences(text)) <= _MOST_SENTENCES:
        return []
    starts = [start for start, _ in offsets[:-1]]
    return [slice(bisect_left(starts, start, 1), bisect_left(starts, end)) for start, end in spans]
