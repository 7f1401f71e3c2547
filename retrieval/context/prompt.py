"""Memories as dated lines, within a hard budget."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo
from functools import cache, partial
from itertools import accumulate

from retrieval.context.cleaning import cleaned
from retrieval.context.thresholds import LARGEST_SHARE, LEAST_WORDS, USEFUL_WORDS
from retrieval.core.memory import Memory
from retrieval.core.results import Excerpt
from retrieval.text.passages import split_passages
from retrieval.text.terms import terms

Key = tuple[str | None, str | None]
Measure = Callable[[str], int]

_CUT = "[cut] "
_WORD = re.compile(r"[\u3040-\u9fff]\s*|[^\s\u3040-\u9fff]{1,40}\s*")
_USEFUL = re.compile(f"(?:{_WORD.pattern}){{1,{USEFUL_WORDS}}}|$")
_NEAR = 8
_MEASURED_CHARACTERS = 50_000


class Prompt:
    """Lines are added by importance, but stand in the order of `excerpts`.

    `measure(text)` never exceeds the budget. A tokenizer's counts need not add up, so it is
    always the whole text that is measured.
    """

    def __init__(
        self,
        excerpts: Sequence[Excerpt],
        budget: int,
        measure: Measure,
        *,
        zone: tzinfo,
        own_scope: str,
        mask_secrets: bool,
        query: str = "",
    ) -> None:
        self._budget, self._measure = budget, measure
        self._cleaned = cache(partial(cleaned, mask_secrets=mask_secrets))
        self._own_scope, self._wanted = own_scope, set(terms(query))
        self._dates = _dates(excerpts, zone)
        self._lines = dict.fromkeys(self._dates, "")
        """In their order. A line is empty until it is added."""
        self._memories: dict[Key, Memory] = {}

    @property
    def text(self) -> str:
        return self._joined(self._lines)

    @property
    def memories(self) -> list[Memory]:
        return [self._memories[key] for key, line in self._lines.items() if line]

    def __contains__(self, excerpt: Excerpt) -> bool:
        return excerpt.key in self._memories

    def __len__(self) -> int:
        return len(self._memories)

    def has_room(self, excerpts: Iterable[Excerpt], within: float) -> bool:
        """Whether all of these, whole, take no more than that share of the budget."""
        sizes = (self._added(one, self._enough_of(one)) for one in map(self._shown, excerpts))
        return all(total <= within * self._budget for total in accumulate(sizes))

    def least_size(self, excerpt: Excerpt) -> int:
        """What it would add, cut as far as it stays useful."""
        return self._added(shown := self._shown(excerpt), _opening(shown))

    def add(self, excerpt: Excerpt, *, within: float = 1, sparing: float = 0) -> bool:
        """Write as much of a memory as fits. Returns whether it is now in the prompt.

        within: the share of the budget that the whole text may then take.
        sparing: how much room to leave for others, if cutting a long memory can make it.
        """
        limit = within * self._budget
        # Cleaning is slow, so first see if there is room for as many words of one letter.
        least = self._heading(excerpt) + " a" * len(excerpt.passage.split(None, USEFUL_WORDS - 1))
        if self._memories and not self._fits(excerpt, least, limit):
            return excerpt in self
        if not (excerpt := self._shown(excerpt)).memory.text:
            return False
        whole = self._line(excerpt, self._enough_of(excerpt))
        is_modest = (
            excerpt.passage == excerpt.memory.text
            or len(self._lines) == 1
            or self._measure(whole) <= LARGEST_SHARE * self._budget
        )
        if is_modest and self._fits(excerpt, whole, limit - sparing):
            line: str | None = whole
        else:
            line = self._cut(excerpt, limit, sparing)
        if line and len(line) > len(self._lines[excerpt.key]):
            self._lines[excerpt.key], self._memories[excerpt.key] = line, excerpt.memory
        return excerpt in self

    def _shown(self, excerpt: Excerpt) -> Excerpt:
        """With its memory cleaned, and the likest passage. Its own may hold a piece of a secret."""
        memory = self._cleaned(excerpt.memory)
        if memory.text == excerpt.memory.text or excerpt.passage in memory.text:
            return Excerpt(memory, excerpt.passage)
        words = set(excerpt.passage.split())
        passages = (memory.text[start:end] for start, end in split_passages(memory.text))
        return Excerpt(memory, max(passages, key=lambda one: len(words.intersection(one.split()))))

    def _cut(self, excerpt: Excerpt, limit: float, sparing: float) -> str | None:
        """As much of the passage as fits, around its word that best matches the query."""
        must_be_useful = self._memories or limit < self._budget
        # Finding that word is slow, and most often there is no room for any part.
        opening = self._line(excerpt, _opening(excerpt))
        if must_be_useful and not self._fits(excerpt, opening, limit):
            return None
        words = _WORD.findall(excerpt.passage)
        centre = self._centre(words)

        def line(count: int) -> str:
            start = max(min(centre - count // 3, len(words) - count), 0)
            return self._line(excerpt, "".join(words[start : start + count]))

        def most_words(room: float, least: int = 0) -> int:
            counts = range(1, len(words) + 1)
            return bisect_right(
                counts, False, least, key=lambda n: not self._fits(excerpt, line(n), room)
            )

        useful = min(USEFUL_WORDS, len(words))
        if self._fits(excerpt, line(useful), limit):
            count = most_words(limit - sparing, useful)
        elif must_be_useful:
            return None
        else:
            count = most_words(limit)
        is_enough = count >= min(LEAST_WORDS, len(words))
        return line(count) if is_enough and self._fits(excerpt, line(count), limit) else None

    def _centre(self, words: list[str]) -> int:
        """The query's word that has most others near it. Runs without any are passed over whole."""

        def is_wanted(start: int, count: int) -> bool:
            return not self._wanted.isdisjoint(terms("".join(words[start : start + count])))

        runs = (at for at in range(0, len(words), _NEAR) if is_wanted(at, _NEAR))
        hits = [at for run in runs for at in range(run, run + _NEAR) if is_wanted(at, 1)]
        return max(hits, key=lambda at: sum(abs(at - other) < _NEAR for other in hits), default=0)

    def _enough_of(self, excerpt: Excerpt) -> str:
        """Its text, or an opening that is already over the budget. Measuring a book is slow."""
        text = excerpt.memory.text
        opening = text[:_MEASURED_CHARACTERS]
        is_over = opening != text and self._measure(" ".join(opening.split())) > self._budget
        return opening if is_over else text

    def _added(self, excerpt: Excerpt, text: str) -> int:
        return 0 if excerpt in self else self._measure(self._line(excerpt, text) + "\n")

    def _fits(self, excerpt: Excerpt, line: str, limit: float) -> bool:
        return self._measure(self._joined(self._lines | {excerpt.key: line})) <= limit

    def _joined(self, lines: dict[Key, str]) -> str:
        return "\n".join(filter(None, lines.values()))

    def _line(self, excerpt: Excerpt, text: str) -> str:
        """Always one line, so that no memory can pass for two."""
        memory = excerpt.memory
        cut = _CUT if text is not memory.text and text.strip() != memory.text.strip() else ""
        speaker = f"{memory.speaker}: " if memory.speaker else ""
        return " ".join(f"{self._heading(excerpt)} {cut}{speaker}{text}".split())

    def _heading(self, excerpt: Excerpt) -> str:
        scope, name = excerpt.key
        origin = f"from {scope}, " if scope != self._own_scope else ""
        return f"- [{self._dates[excerpt.key]}, {origin}id {name}]"


def _opening(excerpt: Excerpt) -> str:
    """The fewest words of its passage that are of use."""
    return next(_USEFUL.finditer(excerpt.passage))[0]


def _dates(excerpts: Iterable[Excerpt], zone: tzinfo) -> dict[Key, str]:
    """The time of day is shown only where it tells which of two memories is the later one."""
    stamps = {
        one.key: one.memory.timestamp.astimezone(zone).isoformat(" ", "minutes")[:16]
        if one.memory.timestamp
        else "undated"
        for one in excerpts
    }
    by_day = defaultdict(set)
    for stamp in stamps.values():
        by_day[stamp[:10]].add(stamp)
    return {key: one if len(by_day[one[:10]]) > 1 else one[:10] for key, one in stamps.items()}
