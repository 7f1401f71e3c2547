"""A scope's words, for finding the one that a query misspelt or gave another ending."""

from collections import defaultdict
from collections.abc import Iterable

from retrieval.text.english import STOP_WORDS

_SHORTEST = 4
_LONGEST = 30
# A word of 5 letters may have one slip, and a word of 9 may have two.
_ONE_SLIP, _TWO_SLIPS = 5, 9
_LONGEST_ENDING = 3
_BYTES_A_LETTER = 12


def can_be_misspelt(term: str) -> bool:
    """Codes and numbers are never corrected."""
    return _SHORTEST <= len(term) <= _LONGEST and term.isalpha() and term not in STOP_WORDS


def list_words(terms: Iterable[str]) -> str:
    """The form in which a segment keeps its words."""
    return " ".join(sorted(filter(can_be_misspelt, terms)))


class Vocabulary:
    """It may still hold words of deleted memories, so callers check what it suggests."""

    def __init__(self) -> None:
        self.nbytes = 0
        # Most processes never meet a slip, so lists of words are read only when one is needed.
        self._unread: list[str] = []
        self._by_initial: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, listed: str) -> None:
        self._unread.append(listed)
        self.nbytes += len(listed)

    def resembling(self, term: str) -> dict[str, int]:
        """Other words that `term` may stand for, each with the number of letters that differ."""
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import extract

        self._read()
        slips = (len(term) >= _ONE_SLIP) + (len(term) >= _TWO_SLIPS)
        found = {}
        # People seldom get the first letter wrong, except by swapping it with the second.
        for initial in {term[0], term[1]}:
            words = self._by_initial.get(initial, {}).keys()
            for word, edits, _ in extract(
                term, words, scorer=OSA.distance, score_cutoff=_LONGEST_ENDING, limit=None
            ):
                is_slip = edits <= slips or (edits == 1 and sorted(word) == sorted(term))
                # The slip in "meetign" kept the stemmer from cutting the ending off.
                is_slip = is_slip or (edits > 1 and OSA.distance(term, f"{word}ing") == 1)
                has_other_ending = min(len(word), len(term)) >= _ONE_SLIP and (
                    word.startswith(term) or term.startswith(word)
                )
                if edits and (is_slip or has_other_ending):
                    found[word] = int(edits)
        return found

    def _read(self) -> None:
        while self._unread:
            listed = self._unread.pop()
            self.nbytes -= len(listed)
            for word in listed.split():
                if word not in self._by_initial[word[0]]:
                    self._by_initial[word[0]][word] = None
                    self.nbytes += _BYTES_A_LETTER * len(word)
