"""Memories as dated entries, within a hard budget."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import tzinfo

from retrieval.context.cleaning import cleaned
from retrieval.core.memory import Memory
from retrieval.system.lazy import lazy_pattern
from retrieval.text.passages import Span, split_passages
from retrieval.text.sentences import split_sentences

Key = tuple[str | None, str | None]
Measure = Callable[[str], int]
Excerpt = tuple[Memory, Iterable[Span]]

_LEFT_OUT = "…"
_WORD = lazy_pattern(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]{1,40}")
# A memory is cut to no fewer words than the first, or the second if the prompt would be empty.
USEFUL_WORDS, _LEAST_WORDS = 30, 4
# Measuring a book is slow, and no budget has room for one.
_LONGEST_WHOLE = 50_000


class Prompt:
    """Entries are added by importance, but stand in the order of `memories`.

    `measure(text)` never exceeds the budget. A tokenizer's counts need not add up, so it is
    always the whole text that is measured.
    """

    def __init__(
        self,
        memories: Sequence[Memory],
        budget: int,
        measure: Measure,
        *,
        zone: tzinfo,
        own_scope: str,
        mask_secrets: bool,
    ) -> None:
        self._budget, self._measure = budget, measure
        self._own_scope, self._mask_secrets = own_scope, mask_secrets
        self._dates = _dates(memories, zone)
        self._entries = dict.fromkeys(self._dates, "")
        """In their order. An entry is empty until it is added."""
        self._spans: dict[Key, list[Span]] = {}
        self._cleaned: dict[Key, Memory] = {}

    @property
    def text(self) -> str:
        return "\n".join(filter(None, self._entries.values()))

    @property
    def memories(self) -> list[Memory]:
        return [self._cleaned[key] for key, entry in self._entries.items() if entry]

    def __contains__(self, memory: Memory) -> bool:
        return _key(memory) in self._spans

    def parts(self, memory: Memory) -> list[Span]:
        return self._spans[_key(memory)]

    def drop(self, memory: Memory) -> None:
        self._entries[_key(memory)] = ""
        del self._spans[_key(memory)]

    def add(self, excerpts: Iterable[Excerpt], room: float | None = None) -> bool:
        """Add all of these parts of their memories, if the whole text then fits in `room`."""
        spans: dict[Key, list[Span]] = {}
        for memory, parts in excerpts:
            if self._shown(memory).text:
                held = spans.setdefault(key := _key(memory), [*self._spans.get(key, ())])
                held += self._moved(memory, parts)
        return self._fits(spans, room, keep=True)

    def add_most(self, memory: Memory, part: Span, room: float, sparing: float = 0) -> bool:
        """Add all of a memory, or else as much of the opening of its `part` as fits.

        sparing: how much room to leave for others, if cutting a long memory can make it.
        """
        key, text = _key(memory), self._shown(memory).text
        if not text or memory in self:
            return bool(text)
        is_modest = len(text) <= _LONGEST_WHOLE
        if is_modest and self._fits({key: [(0, len(text))]}, room - sparing, keep=True):
            return True
        start, end = self._moved(memory, [part])[0]
        cuts = [{key: [(start, word.end())]} for word in _WORD.finditer(text, start, end)]
        is_alone = not self._spans and room >= self._budget

        def most(limit: float) -> int:
            return bisect_right(cuts, False, key=lambda cut: not self._fits(cut, limit))

        count = max(most(room - sparing), min(most(room), USEFUL_WORDS) if sparing else 0)
        is_enough = count >= min(_LEAST_WORDS if is_alone else USEFUL_WORDS, len(cuts) or 1)
        return is_enough and self._fits(cuts[count - 1], room, keep=True)

    def _fits(self, spans: dict[Key, list[Span]], room: float | None, keep: bool = False) -> bool:
        entries = self._entries | {key: self._entry(key, own) for key, own in spans.items()}
        size = self._measure("\n".join(filter(None, entries.values())))
        if (fits := size <= (self._budget if room is None else room)) and keep:
            self._entries, self._spans = entries, self._spans | spans
        return fits

    def _shown(self, memory: Memory) -> Memory:
        if (key := _key(memory)) not in self._cleaned:
            self._cleaned[key] = cleaned(memory, self._mask_secrets)
        return self._cleaned[key]

    def _moved(self, memory: Memory, parts: Iterable[Span]) -> list[Span]:
        """Where they are once the memory is cleaned. A part may hold only a piece of a secret."""
        if (text := self._shown(memory).text) == memory.text:
            return list(parts)
        sentences = [
            (at + start, at + end)
            for at, to in split_passages(text)
            for start, end in split_sentences(text[at:to])
        ]
        words, moved = [set(text[start:end].split()) for start, end in sentences], []
        for start, end in parts:
            wanted = set(memory.text[start:end].split())
            shares = [len(own & wanted) / len(own) for own in words]
            alike = [at for at, share in enumerate(shares) if share >= min(max(shares), 0.8)]
            last = next(at for at in alike if at + 1 not in alike)
            moved.append((sentences[alike[0]][0], sentences[last][1]))
        return moved

    def _entry(self, key: Key, spans: list[Span]) -> str:
        """Any further lines are indented, so that no memory can pass for another entry."""
        memory, (scope, name) = self._cleaned[key], key
        origin = f"from {scope}, " if scope != self._own_scope else ""
        speaker = f" {memory.speaker}:" if memory.speaker else ""
        head = " ".join(f"- [{self._dates[key]}, {origin}id {name}]{speaker}".split())
        pieces = _pieces(memory.text, spans)
        if len(lines := " ".join(pieces).splitlines()) == 1:
            return f"{head} {' '.join(lines[0].split())}"
        return "\n  ".join([head, *"\n".join(pieces).splitlines()])


def least_size(memory: Memory, measure: Measure, words: int = 0) -> int:
    """About what an entry takes with so many of its words."""
    opening = " ".join(memory.text.split(None, words)[:words])[: 10 * words]
    return measure(f"- [2000-01-01, id {memory.id}] {memory.speaker or ''}: {opening}\n")


def _key(memory: Memory) -> Key:
    """Ids may repeat between scopes."""
    return memory.scope, memory.id


def _pieces(text: str, spans: list[Span]) -> list[str]:
    """Each run of the spans, and a mark wherever something is left out."""
    pieces, begun, done = [], 0, 0
    for start, end in sorted(spans):
        if text[done:start].strip():
            pieces += [text[begun:done], _LEFT_OUT]
            begun = start
        done = max(done, end)
    pieces += [text[begun:done], _LEFT_OUT * bool(text[done:].strip())]
    return [one.strip("\r\n").rstrip() for one in pieces if one.strip()]


def _dates(memories: Iterable[Memory], zone: tzinfo) -> dict[Key, str]:
    """The time of day is shown only where it tells which of two memories is the later one."""
    stamps = {
        _key(one): one.timestamp.astimezone(zone).isoformat(" ", "minutes")[:16]
        if one.timestamp
        else "undated"
        for one in memories
    }
    by_day = defaultdict(set)
    for stamp in stamps.values():
        by_day[stamp[:10]].add(stamp)
    return {key: one if len(by_day[one[:10]]) > 1 else one[:10] for key, one in stamps.items()}
