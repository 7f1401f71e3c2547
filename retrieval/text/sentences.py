"""Cut a passage into the pieces that a prompt shows or leaves out.

The store keeps a vector for each of them, so a change here needs new token data.
"""

import re

from retrieval.system.lazy import lazy_pattern
from retrieval.text.passages import Span

_SHORTEST, _LONGEST = 20, 300
# A full stop after "Dr", "Mrs" or a single letter or digit seldom ends a sentence.
_END = r"(?<!\b\w)(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?]+[\"'”’)]?(?=\s)|[。！？]"
_SENTENCE = lazy_pattern(
    # Code means something else without some of its lines: a fence, or a line with those below it.
    r"(?:[^\s`][^\n`]{0,40})?```.*?(?:```|\Z)|\S[^\n]*(?:\n[ \t]+\S[^\n]*)+"
    rf"|\S[^\n]{{0,{_LONGEST}}}?(?:{_END}|(?=\s*?(?:\n|\Z)))"
    rf"|\S[^\n]{{{_SHORTEST},{_LONGEST}}}(?=\s)|\S{{1,{_LONGEST}}}",
    re.DOTALL,
)


def split_sentences(text: str) -> list[Span]:
    """In order, without the space between them. A very short one is joined to its neighbour."""
    spans: list[Span] = []
    for found in _SENTENCE.finditer(text):
        start, end = found.span()
        if spans and spans[-1][1] - spans[-1][0] < _SHORTEST:
            start = spans.pop()[0]
        spans.append((start, end))
    if len(spans) > 1 and spans[-1][1] - spans[-1][0] < _SHORTEST:
        spans[-2:] = [(spans[-2][0], spans[-1][1])]
    return spans
