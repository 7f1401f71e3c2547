"""Turn text into the terms of the keyword index. Queries and memories take the same path."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

from retrieval.system.lazy import lazy_pattern
from retrieval.text.english import BASE_FORMS, STOP_WORDS

# Scripts written without spaces, and Hangul, whose particles attach to the word.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
)
# Python's \w leaves out the vowel signs of Indic scripts, which would cut their words apart.
_LETTER = rf"(?:[^\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_EMOJI = "[\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff]"
_WORD = r"{0}+(?:[-_./:,']{0}+)*(?:\+\+(?!\w)|#(?!\w))?"
_ASCII_TOKEN = lazy_pattern(_WORD.format("[a-z0-9]"))
_TOKEN = lazy_pattern(f"[{UNSPACED}]+|{_WORD.format(_LETTER)}|{_EMOJI}")
_UNSPACED_RUN = lazy_pattern(f"[{UNSPACED}]")
# Accents, the optional vowel points of Hebrew and Arabic, and invisible characters inside words.
_IGNORED = lazy_pattern("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u00ad\u200c\u200d\u2060\ufeff]")
_PLAIN_LETTERS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
    | {"’": "'", "‐": "-"}
)
_CONTRACTION = lazy_pattern(r"'(?:s|m|d|re|ve|ll)$|^\w+n't$")
_GROUPED_NUMBER = lazy_pattern(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_SEPARATOR = lazy_pattern(r"[-_./:,']")
_GLUED_CODE = lazy_pattern(r"([a-z]{2,})(\d{2,})|(\d+)([a-z]{2,})")
_HUMP = lazy_pattern("[a-z][A-Z]|[A-Z]{2}[a-z]{2}")
_ASCII_WORD = lazy_pattern("[A-Za-z]+")
_CAMEL_PART = lazy_pattern("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Up to 256 characters, ending where a word does if that is possible.
_PIECE = lazy_pattern(r".{1,256}(?:(?<=\s)|\Z)|.{256}", re.DOTALL)
_LONGEST_CACHED = 40
# The Snowball stemmer for each script, by the first word of its letters' Unicode names.
_LANGUAGES = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}

STEMMER_VERSION: str = Stemmer.version()


class _PerThread(threading.local):
    """A stemmer keeps state, and a lock around one could be left held by a fork."""

    def __init__(self) -> None:
        self.stem = Stemmer.Stemmer("english", 0).stemWord
        self.by_script = {
            script: Stemmer.Stemmer(language, 0).stemWord for script, language in _LANGUAGES.items()
        }


_stemmer = _PerThread()


def fold(text: str) -> str:
    """Lower case without accents, so that spellings of one word compare equal."""
    if text.isascii():
        return text.lower()
    # Normalising sorts each run of combining marks in quadratic time, so runs are kept short.
    pieces = (unicodedata.normalize("NFKD", piece) for piece in _PIECE.findall(text))
    bare = _IGNORED.sub("", "".join(pieces).casefold().replace("и\u0306", "й"))
    composed = (unicodedata.normalize("NFC", piece) for piece in _PIECE.findall(bare))
    return "".join(composed).translate(_PLAIN_LETTERS)


def terms(text: str) -> list[str]:
    """The stems, codes and character n-grams of `text`, with repeats.

    Stop words are dropped, unless the text has nothing else. An identifier such as
    getUserProfile counts whole and in parts.
    """
    folded = fold(text)
    tokens = (_ASCII_TOKEN if folded.isascii() else _TOKEN).findall(folded)
    found: list[str] = []
    for token in tokens:
        found += _cached_terms(token) if len(token) <= _LONGEST_CACHED else _token_terms(token)
    if _HUMP.search(text):
        for word in filter(_HUMP.search, _ASCII_WORD.findall(text)):
            parts = (part.lower() for part in _CAMEL_PART.findall(word) if len(part) > 1)
            found += (term for part in parts for term in _word_terms(part))
    return found or tokens


def _token_terms(token: str) -> tuple[str, ...]:
    if _UNSPACED_RUN.match(token):
        # Pairs stand in for words; single characters let a one-character word be found.
        return (*token, *(token[at : at + 2] for at in range(len(token) - 1)))
    token = _CONTRACTION.sub("", token)
    if _GROUPED_NUMBER.fullmatch(token):
        return (token.replace(",", ""),)
    parts = _SEPARATOR.split(token)
    found = [term for part in parts for term in _word_terms(part)]
    if len(parts) > 1 and ("_" in token or any(map(str.isdigit, token))):
        # A code also counts whole. Dots stay, or 1.5 would be 15.
        found.append(token.replace("-", "").replace("_", ""))
    return tuple(found)


def _word_terms(word: str) -> tuple[str, ...]:
    if not word or word in STOP_WORDS:
        return ()
    if not word.isascii() and (
        stem := _stemmer.by_script.get(unicodedata.name(word[0], "").partition(" ")[0])
    ):
        # One stemmer serves all languages of a script, so it is rough. The word itself counts too,
        # which puts an exact match first. The mark keeps a stem apart from a word spelt like it.
        return word, f"{stem(word)}*"
    if word.isalpha():
        return (_stemmer.stem(BASE_FORMS.get(word, word)),)
    if glued := _GLUED_CODE.fullmatch(word):
        return (word, *filter(None, glued.groups()))
    if word.endswith(("#", "++")) and len(bare := word.rstrip("#+")) > 1:
        return (word, *_word_terms(bare))
    return (word,)


_cached_terms = lru_cache(maxsize=100_000)(_token_terms)
