"""Find the words that a memory shares with a query, for the inspector to mark."""

import re
from itertools import groupby
from typing import Literal

from retrieval.query.reader import Query
from retrieval.text.terms import UNSPACED, terms

Source = Literal["turn", "earlier"] | None
"""Which message has a word, if any."""

_PUNCTUATION = r"\s!-\"$-*,-/:-@\[-`{-~¡«»¿।\u2010-\u205e\u3000-\u3004\u3008-\u303f\uff01-\uff0f"
# A script without spaces is indexed by its characters, so each of them is a word here.
_WORD = re.compile(rf"([{UNSPACED}]|\d+(?:,\d{{3}})+|[^{UNSPACED}{_PUNCTUATION}]+)")


def split_at_matches(text: str, query: Query) -> list[tuple[str, Source]]:
    """The whole text in pieces, each with the message whose keywords it matches.

    Words are compared as the index compares them, so "moved" matches "moving".
    """
    turn, earlier = set(query.terms), set(query.earlier_terms)

    def source(piece: str) -> Source:
        own = set(terms(piece))
        return "turn" if own & turn else "earlier" if own & earlier else None

    pieces = filter(None, _WORD.split(text))
    return [("".join(run), found) for found, run in groupby(pieces, source)]
