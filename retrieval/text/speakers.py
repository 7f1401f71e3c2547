"""Who is in a scope, and who a query asks about."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from retrieval.text.english import STOP_WORDS
from retrieval.text.terms import fold

_ASSISTANTS = {"assistant", "ai", "bot", "agent", "model", "chatbot", "chatgpt", "gpt", "助手"}
_USERS = {"user", "human", "me", "用户"}
_OTHER_ROLES = {"system", "tool", "function", "developer"}
# Names that are also everyday words count only when written with a capital.
_EVERYDAY = STOP_WORDS | {"may", "march", "mark", "bill", "pat", "sue", "art", "hope", "rose"}
_WORD = re.compile(r"\w+")
_POSSESSIVE = re.compile(r"['’]s\b|(?<=s)['’](?!\w)")
_IDEOGRAPHS = re.compile("[\u4e00-\u9fff\uac00-\ud7a3]{2,}")


class Named(NamedTuple):
    """A speaker's name in a query, with any possessive ending."""

    at: int
    to: int
    codes: frozenset[int]
    possessive: bool


class Cast:
    """A scope's speakers, ready to be looked for in queries."""

    def __init__(self, speakers: Mapping[str, int]) -> None:
        self.speakers = dict(speakers)
        self.assistants = [code for name, code in speakers.items() if fold(name) in _ASSISTANTS]
        self._codes: dict[tuple[str, ...], set[int]] = defaultdict(set)
        self._unspaced: dict[str, int] = {}
        roles = _ASSISTANTS | _USERS | _OTHER_ROLES
        for name, code in speakers.items():
            words = tuple(_WORD.findall(fold(name)))
            if _IDEOGRAPHS.fullmatch(name) and name not in roles:
                self._unspaced[name] = code
            elif words and fold(name) not in roles and words[0] not in ("i", "a"):
                self._codes[words].add(code)
                # "Dana Ortiz" is also "Dana", but "Support Team" is not "support".
                if len(words) == 2 and name.istitle():
                    self._codes[words[0], ""].add(code)
        self._longest = max(map(len, self._codes), default=0)
        self._openings = {words[0] for words in self._codes}

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Cast) and self.speakers == other.speakers)

    def find(self, text: str) -> list[Named]:
        found = [
            Named(match.start(), match.end(), frozenset([code]), False)
            for name, code in self._unspaced.items()
            if name in text
            for match in re.finditer(re.escape(name), text)
        ]
        if self._codes:
            found += self._find_spaced(text)
        return sorted(found)

    def _find_spaced(self, text: str) -> list[Named]:
        words = (
            _WORD.findall(text.lower()) if text.isascii() else list(map(fold, _WORD.findall(text)))
        )
        if self._openings.isdisjoint(words):
            return []
        matches = list(_WORD.finditer(text))
        found: list[Named] = []
        for at, word in enumerate(words):
            if word not in self._openings or (found and matches[at].start() < found[-1].to):
                continue
            start = matches[at].start()
            capital = text[start].isupper()
            if word in _EVERYDAY and (at == 0 or not capital):
                continue
            keys = [tuple(words[at : at + size]) for size in range(self._longest, 0, -1)]
            for key in [*keys, (word, "")] if capital else keys:
                if key in self._codes:
                    end = matches[at + len(key) - 1 - (key[-1] == "")].end()
                    ending = _POSSESSIVE.match(text, end)
                    codes = frozenset(self._codes[key])
                    found.append(Named(start, ending.end() if ending else end, codes, bool(ending)))
                    break
        return found
