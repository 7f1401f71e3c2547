"""Hits as dated lines for a prompt, within a hard budget."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from datetime import tzinfo

from retrieval.results import Hit
from retrieval.text.terms import fold, terms

_CUT = "[cut] "
_ALIKE = 0.85
# No one memory takes more of the budget than this, unless it is the only one.
_LARGEST_SHARE = 0.5
_LEAST_WORDS = 4
# However alike the rest, texts that differ in these say different things.
_DECISIVE = re.compile(r"\d+|\b(?:no|not|never|without)\b|n't|[不没]")


def write_context(
    query: str, hits: Iterable[Hit], budget: int, zone: tzinfo, measure: Callable[[str], int] = len
) -> tuple[str, list[Hit]]:
    """The text, best first, and the hits that are in it. `measure(text)` never exceeds `budget`."""
    distinct: list[Hit] = []
    for hit in hits:
        if not any(_is_same(hit, other) for other in distinct):
            distinct.append(hit)
    text, used = "", []
    for hit in distinct:
        before = f"{text}\n" if text else ""
        # Its best passage is always given room, if there is any.
        line = _line(hit, zone, hit.text, is_cut=False)
        is_small = (
            hit.passage == hit.text
            or len(distinct) == 1
            or measure(line) <= _LARGEST_SHARE * budget
        )
        if not (is_small and measure(before + line) <= budget):
            line = _cut_line(hit, query, zone, before, budget, measure)
        if line:
            text = before + line
            used.append(hit)
    return text, used


def are_near_duplicates(one: str, other: str) -> bool:
    left, right = set(terms(one)), set(terms(other))
    decisive = [_DECISIVE.findall(fold(text)) for text in (one, other)]
    return decisive[0] == decisive[1] and len(left & right) >= _ALIKE * len(left | right)


def _is_same(one: Hit, other: Hit) -> bool:
    return one.memory.speaker == other.memory.speaker and are_near_duplicates(
        one.passage, other.passage
    )


def _line(hit: Hit, zone: tzinfo, text: str, *, is_cut: bool) -> str:
    """Always one line, so that no memory can pass for two."""
    memory = hit.memory
    day = memory.timestamp.astimezone(zone).date().isoformat() if memory.timestamp else "undated"
    speaker = f"{memory.speaker}: " if memory.speaker else ""
    return " ".join(f"- [{day}, id {hit.id}] {_CUT * is_cut}{speaker}{text}".split())


def _cut_line(
    hit: Hit, query: str, zone: tzinfo, before: str, budget: int, measure: Callable[[str], int]
) -> str:
    """As much of the passage as fits, around its word that best matches the query."""
    words = re.findall(r"[\u3040-\u9fff]\s*|[^\s\u3040-\u9fff]{1,40}\s*", hit.passage)
    wanted = set(terms(query))
    matches = [at for at, word in enumerate(words) if not wanted.isdisjoint(terms(word))]
    centre = max(matches, key=lambda at: sum(abs(at - other) < 8 for other in matches), default=0)

    def line(count: int) -> str:
        start = max(min(centre - count // 3, len(words) - count), 0)
        return _line(hit, zone, "".join(words[start : start + count]), is_cut=True)

    count = bisect_right(range(1, len(words) + 1), budget, key=lambda n: measure(before + line(n)))
    fits = count >= min(_LEAST_WORDS, len(words)) and measure(before + line(count)) <= budget
    return line(count) if fits else ""
