"""The sentences of some passages, and the clues to which of them matter. Nothing is embedded."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.core.arrays import Array, run_starts
from retrieval.core.memory import Stored
from retrieval.embed.tokens import split_bits
from retrieval.rank.heads import head
from retrieval.rank.relevance import Clues
from retrieval.search.matches import Matches
from retrieval.text.passages import Span, with_speaker
from retrieval.text.sentences import split_sentences

_DIGIT = re.compile(r"\d")


class Sentences(NamedTuple):
    owners: list[int]
    """Each one's passage, as a position among those given."""
    spans: list[Span]
    """In the text of its memory."""
    clues: Clues
    is_alone: Array
    """A mask of those that are the whole of their passage, and so need no judgement."""


def read_sentences(
    matches: Matches, rows: Array, passages: Array, memories: Sequence[Stored]
) -> Sentences:
    numbers = (passages - matches.view.columns["first_passage"][rows]).tolist()
    # The stem of "allergy" ends in an "i" that the word lacks.
    stems = {term.removesuffix("i"): idf for term, idf in matches.keywords.idf.items()}
    total = sum(stems.values()) or 1
    owners, spans, found, counts = [], [], [], []
    for at, (stored, number) in enumerate(zip(memories, numbers, strict=True)):
        start, end = stored.spans[number]
        # It is cut as it was when it was embedded.
        text = with_speaker(stored.record.text[start:end], stored.record.speaker)
        shift = end - len(text)
        own = [one for one in split_sentences(text) if one[1] + shift > start] or [(0, len(text))]
        counts.append(len(own))
        for first, last in own:
            words = text[first:last].lower()
            keywords = sum([idf for stem, idf in stems.items() if stem in words])
            owners.append(at)
            spans.append((max(first + shift, start), last + shift))
            found.append(
                (keywords / total, words[-1:] in "?？", bool(_DIGIT.search(words)), last - first)
            )
    keywords, asks, has_number, length = np.array(found).T
    starts, among = run_starts(np.array(owners)), np.repeat(counts, counts)

    def shares(scores: Array) -> Array:
        """Logarithms, as if one sentence of each passage were chosen by these."""
        found: Array = scores - np.logaddexp.reduceat(scores, starts).repeat(counts)
        return found

    clues: Clues = {"constant": 1.0, "among": np.log(among), "asks": asks, "number": has_number}
    clues |= {"length": np.log(length), "keywords": shares(keywords)}
    if matches.meaning and (vector := matches.embedded.vector) is not None:
        signs = _signs(matches, passages, counts, len(vector))
        clues["meaning"] = shares(matches.meaning.standardised(np.vecdot(signs, vector)))
        if matches.has_default_model:
            clues["fact"] = shares(head("sentence", signs))
    return Sentences(owners, spans, clues, among == 1)


def _signs(matches: Matches, passages: Array, counts: list[int], dimensions: int) -> Array:
    """As unit vectors. Where the store has none, a passage's sentences all get the same."""
    width = -(-dimensions // 8)
    stored = [split_bits(data, width)[1] for data in matches.view.tokens(passages)]
    bits = b"".join(
        own if len(own) == count * width else bytes(count * width)
        for own, count in zip(stored, counts, strict=True)
    )
    return unit_signs(bits, dimensions)


def unit_signs(bits: bytes, dimensions: int) -> Array:
    lines = np.frombuffer(bits, np.uint8).reshape(-1, -(-dimensions // 8))
    signs: Array = np.unpackbits(lines, axis=1, count=dimensions) - np.float32(0.5)
    return signs * np.float32(2 / dimensions**0.5)
