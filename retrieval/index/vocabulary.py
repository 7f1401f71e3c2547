"""A scope's words, for finding the one that a query misspelt or gave another ending."""

from bisect import bisect_left
from collections.abc import Iterable

from retrieval.text.english import STOP_WORDS

_SHORTEST = 4
_LONGEST = 30
# A word of 5 letters may have one slip, and a word of 9 may have two.
_ONE_SLIP, _TWO_SLIPS = 5, 9
_LONGEST_ENDING = 3
_BYTES_A_WORD = 70
_MOST_KNOWN = 500


def can_be_misspelt(term: str) -> bool:
    """Codes and numbers are never corrected."""
    return _SHORTEST <= len(term) <= _LONGEST and term.isalpha() and term not in STOP_WORDS


def list_words(terms: Iterable[str]) -> str:
    """The form in which a segment keeps its words."""
    return " ".join(sorted(filter(can_be_misspelt, terms)))


class Vocabulary:
    """A scope's snapshots share it, so callers check that they have the words that it suggests."""

    def __init__(self) -> None:
        self._bytes = 0
        self._lists: list[str] = []
        # Most processes meet few slips, so the words with an initial are read only when needed.
        self._by_initial: dict[str, tuple[list[str], int]] = {}
        """The words in order, and how many of the lists have been read for them."""
        # Most terms that a small scope lacks are everyday words, which query after query has.
        self._resembling: dict[str, dict[str, int]] = {}

    @property
    def nbytes(self) -> int:
        return self._bytes + 4 * _BYTES_A_WORD * len(self._resembling)

    def add(self, listed: str) -> None:
        self._lists.append(f" {listed} ")
        self._resembling = {}
        self._bytes += len(listed) + _BYTES_A_WORD

    def resembling(self, term: str) -> dict[str, int]:
        """Other words that `term` may stand for, each with the number of letters that differ."""
        if (found := (known := self._resembling).get(term)) is None:
            if len(known) >= _MOST_KNOWN:
                known.clear()
            found = known[term] = self._search(term)
        return found

    def _search(self, term: str) -> dict[str, int]:
        import rapidfuzz

        distance, extract = rapidfuzz.distance.OSA.distance, rapidfuzz.process.extract
        slips = (len(term) >= _ONE_SLIP) + (len(term) >= _TWO_SLIPS)
        # The slip in "meetign" kept the stemmer from cutting the ending off.
        may_end_in_ing = sum(map(term[-4:].__contains__, "ing")) >= 2
        most = _LONGEST_ENDING if may_end_in_ing else max(slips, 1)
        found = self._with_other_ending(term)
        # People seldom get the first letter wrong, except by swapping it with the second.
        words = self._words(term[0]) + (self._words(term[1]) if term[1] != term[0] else [])
        near = extract(term, words, scorer=distance, score_cutoff=most, limit=None)
        for word, edits, _ in near:
            is_slip = edits <= slips or (edits == 1 and sorted(word) == sorted(term))
            if edits and (is_slip or (edits > 1 and distance(term, f"{word}ing") == 1)):
                found[word] = int(edits)
        return found

    def _with_other_ending(self, term: str) -> dict[str, int]:
        if len(term) < _ONE_SLIP:
            return {}
        stem = term[: max(len(term) - _LONGEST_ENDING, _ONE_SLIP)]
        words = self._words(term[0])
        return {
            word: edits
            for word in words[bisect_left(words, stem) : bisect_left(words, f"{stem}\U0010ffff")]
            if 0 < (edits := abs(len(word) - len(term))) <= _LONGEST_ENDING
            and (word.startswith(term) or term.startswith(word))
        }

    def _words(self, initial: str) -> list[str]:
        (words, read), count = self._by_initial.get(initial, ([], 0)), len(self._lists)
        if read < count:
            listed = {word for one in self._lists[read:count] for word in _starting(one, initial)}
            new = [word for word in listed if not _is_in(words, word)] if words else listed
            words = sorted([*words, *new]) if new else words
            self._by_initial[initial] = words, count
            self._bytes += _BYTES_A_WORD * len(new)
        return words


def _starting(listed: str, initial: str) -> list[str]:
    """A list is sorted, so the words with one initial stand together."""
    first = listed.find(f" {initial}")
    end = listed.find(" ", listed.rfind(f" {initial}") + 1) if first >= 0 else first
    return listed[first:end].split()


def _is_in(words: list[str], word: str) -> bool:
    at = bisect_left(words, word)
    return words[at : at + 1] == [word]
