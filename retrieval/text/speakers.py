"""Who is in a scope, who a query asks about, and who a memory speaks of."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from retrieval.system.lazy import lazy_pattern
from retrieval.text.english import STOP_WORDS
from retrieval.text.terms import fold

_ASSISTANTS = {"assistant", "ai", "bot", "agent", "model", "chatbot", "chatgpt", "gpt", "助手"}
_ROLES = _ASSISTANTS | {"user", "human", "me", "用户", "system", "tool", "function", "developer"}
# Names that are also everyday words count only when written with a capital.
_EVERYDAY = STOP_WORDS | {"may", "march", "mark", "bill", "pat", "sue", "art", "hope", "rose"}
_WORD = lazy_pattern(r"\w+")
_POSSESSIVE = lazy_pattern(r"['’]s\b|(?<=s)['’](?!\w)")
_IDEOGRAPHS = lazy_pattern("[\u4e00-\u9fff\uac00-\ud7a3]{2,}")
# One or two capitalised words that own something or do something: "Bob's car", "Bob Ortiz is".
_SUBJECT = lazy_pattern(
    r"\b([^\W\da-z_][^\W\d_]{1,30})(?: [A-Z]\w{1,30})?"
    r"(?:['’]s\b| (?:[a-z]{1,20}(?:s|ed|n['’]t)|had|did|will|would|can|went|got|said|told)\b)"
)
_BYTES_A_SPEAKER = 700


class Named(NamedTuple):
    """A speaker's name in a query, with any possessive ending."""

    at: int
    to: int
    speakers: frozenset[str]
    possessive: bool


def is_assistant(speaker: str | None) -> bool:
    return speaker is not None and fold(speaker) in _ASSISTANTS


def name_bits(name: str) -> int:
    """Three of 63 bits that stand for a first name, as in a Bloom filter."""
    digest = xxh3_64_intdigest(fold(name).partition(" ")[0].encode())
    return 1 << digest % 63 | 1 << (digest >> 16) % 63 | 1 << (digest >> 32) % 63


def subject_bits(text: str) -> int:
    """The `name_bits` of all whom a text speaks of. Someone who is only addressed is not one."""
    bits = 0
    for word in _SUBJECT.findall(text):
        if word.lower() not in STOP_WORDS:
            bits |= name_bits(word)
    return bits


class Speakers:
    """A scope's speakers, ready to be looked for in queries. It never changes."""

    def __init__(self, by_opening: Mapping[str, frozenset[str]] | None = None) -> None:
        self.by_opening = by_opening or {}
        """The speakers whose names start with each word, or with each pair of ideographs."""

    @property
    def nbytes(self) -> int:
        return _BYTES_A_SPEAKER * len(self.by_opening)

    def toggling(self, names: Iterable[str]) -> "Speakers":
        """With those of the names that it lacks, and without those that it has."""
        by_opening = dict(self.by_opening)
        for name in names:
            if opening := _opening(name):
                by_opening[opening] = by_opening.get(opening, frozenset()) ^ {name}
        return Speakers(by_opening)


def _opening(name: str) -> str | None:
    """None for a role, which is never looked for."""
    if fold(name) in _ROLES:
        return None
    if _IDEOGRAPHS.fullmatch(name):
        return name[:2]
    words = _WORD.findall(fold(name))
    return words[0] if words and words[0] not in ("i", "a") else None


def find_names(text: str, known: Sequence[Speakers]) -> list[Named]:
    """The speakers of any of these scopes that `text` names, in its order."""
    if text.isascii():
        return _find_spaced(text, _WORD.findall(text.lower()), known)
    found = [
        Named(at, at + len(name), frozenset([name]), False)
        for run in _IDEOGRAPHS.finditer(text)
        for at in range(run.start(), run.end() - 1)
        for name in _speakers(text[at : at + 2], known)
        if text.startswith(name, at)
    ]
    words = ["" if _IDEOGRAPHS.fullmatch(word) else fold(word) for word in _WORD.findall(text)]
    return sorted([*found, *_find_spaced(text, words, known)], key=lambda one: (one.at, one.to))


def _speakers(opening: str, known: Sequence[Speakers]) -> set[str]:
    return {name for one in known for name in one.by_opening.get(opening, ())}


def _find_spaced(text: str, words: list[str], known: Sequence[Speakers]) -> list[Named]:
    if not any(any(map(one.by_opening.get, words)) for one in known):
        return []
    matches = list(_WORD.finditer(text))
    found: list[Named] = []
    for at, word in enumerate(words):
        start, capital = matches[at].start(), matches[at][0][0].isupper()
        if (found and start < found[-1].to) or (word in _EVERYDAY and (at == 0 or not capital)):
            continue
        # By how many of the query's words they match. The longest match wins.
        fitting: dict[int, set[str]] = defaultdict(set)
        for name in _speakers(word, known):
            own = _WORD.findall(fold(name))
            if words[at : at + len(own)] == own:
                fitting[len(own)].add(name)
            elif capital and len(own) == 2 and name.istitle():
                # "Dana Ortiz" is also "Dana", but "Support Team" is not "support".
                fitting[0].add(name)
        if fitting:
            end = matches[at + max(*fitting, 1) - 1].end()
            ending = _POSSESSIVE.match(text, end)
            speakers = frozenset(fitting[max(fitting)])
            found.append(Named(start, ending.end() if ending else end, speakers, bool(ending)))
    return found
