"""When two texts count as the same.

Only spacing and the case of ordinary words are set aside. Any looser rule merges texts that say
different things, such as "before breakfast" and "after breakfast", or "xK9pQ2" and "Xk9Pq2".
"""

from xxhash import xxh3_64_intdigest

from retrieval.system.lazy import lazy_pattern

_TIDIED_CHARACTERS = 200
_ORDINARY = lazy_pattern(r"\W*[^\W\d_]+(?:[-'’][^\W\d_]+)*\W*")


def plain_text(text: str) -> str:
    return " ".join(map(_folded, text.split()))


def statement(text: str) -> str:
    """As `plain_text`, and without the mark that ends the last sentence."""
    return plain_text(text).rstrip(".!。！ ")


def wording_hash(text: str, speaker: str | None) -> int:
    """Equal if one speaker states the same. Tidying is slow, so long texts must be equal."""
    said = statement(text) if len(text) <= _TIDIED_CHARACTERS else text.strip()
    return xxh3_64_intdigest(f"{speaker}:{said}".encode()) >> 1


def _folded(word: str) -> str:
    """Case can matter in a code, a path or a link."""
    if word.islower():
        return word
    is_cased_as_usual = word.isupper() or word.istitle() or word[1:].islower()
    return word.casefold() if is_cased_as_usual and _ORDINARY.fullmatch(word) else word
