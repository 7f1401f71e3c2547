"""Whether a sentence looks back or ahead, which decides what "in April" or "on Friday" means."""

from typing import Literal

from retrieval.system.lazy import lazy_pattern
from retrieval.text.english import BASE_FORMS

Tense = Literal["past", "ahead"] | None

_WORD = lazy_pattern("[a-z]+")
_PAST = frozenset("did didn was wasn were weren had hadn ago left saw".split()) | (
    BASE_FORMS.keys() - set("goes children feet knives men mice shelves teeth wives women".split())
)
_REGULAR_PAST = lazy_pattern(r"\b[a-z]{2,}[a-df-z]ed\b")
# "Is planned" and "I'm so tired" describe the present.
_STATE = lazy_pattern(r"(?:\b(?:is|are|am|feel)|'(?:m|s|re))(?: so| too| very| \w+ly)? \w+ed\b")
_FUTURE = lazy_pattern(
    r"\b(?:will|won't|shall|gonna|upcoming|coming up|due|planned|scheduled|booked)\b|'ll\b|"
    "将要|计划|打算"
)
_PRESENT = lazy_pattern(r"\b(?:am|is|are|do|does|need|should|must|can)\b|'(?:m|re)\b|\bwhat's\b")
_SENTENCE_END = lazy_pattern(r"[.!?。！？]\s|\n")
_REACH = 200


def tense_around(text: str, at: int, to: int) -> Tense:
    """Of the sentence that holds `text[at:to]`. None if nothing in it tells."""
    before = _SENTENCE_END.split(text[max(at - _REACH, 0) : at])[-1]
    after = _SENTENCE_END.split(text[to : to + _REACH])[0]
    sentence = f"{before} {after}".lower().replace("’", "'")
    words = _WORD.findall(sentence)
    if not {"did", "was", "were", "had"}.isdisjoint(words):
        return "past"
    if _FUTURE.search(sentence):
        return "ahead"
    if not _PAST.isdisjoint(words) or _REGULAR_PAST.search(_STATE.sub("", sentence)):
        return "past"
    return "ahead" if _PRESENT.search(sentence) else None
