"""Find the point of a long turn, such as a question after a pasted log."""

from retrieval.system.lazy import lazy_pattern

LONG_TURN = 1000
"""In characters. The vector of a longer text says little about any one sentence of it."""

_LONGEST_POINT = 400
_SENTENCE = lazy_pattern(r"\S(?:[^.!?。！？\n]|[.!?](?!\s))*[.!?。！？]*")
_QUESTION_MARKS = ("?", "？")
_SEARCHED = 3


def find_point(text: str) -> str:
    """People say what they want at the start or at the end.

    So the point is any question among the first and the last few sentences. If there is none, it
    is the first sentence and the last.
    """
    opening = _SENTENCE.findall(text[:_LONGEST_POINT])[:_SEARCHED]
    closing = _SENTENCE.findall(text.rstrip()[-_LONGEST_POINT:])[-_SEARCHED:]
    asked = [one for one in (*opening, *closing) if one.endswith(_QUESTION_MARKS)]
    return " ".join(asked or (*opening[:1], *closing[-1:])) or text.strip()[:_LONGEST_POINT]
