"""Tell the Latin script from the others, and a model that knows only that one."""

from collections.abc import Sequence

from retrieval.system.lazy import lazy_pattern

_OTHER_LETTER = lazy_pattern(r"[^\W\d_\x00-\u036f\u1e00-\u1eff]")
_LATIN_WORD = lazy_pattern(r"[A-Za-z\u00c0-\u024f\u1e00-\u1eff]+")
_IDEOGRAPH = lazy_pattern("[\u3040-\u9fff\uac00-\ud7a3]")


def is_mostly_latin(text: str) -> bool:
    """By words: about two characters make one in Chinese, and five letters elsewhere."""
    if text.isascii():
        return True
    ideographs = len(_IDEOGRAPH.findall(text))
    other_words = ideographs / 2 + (len(_OTHER_LETTER.findall(text)) - ideographs) / 5
    return len(_LATIN_WORD.findall(text)) >= other_words


def is_latin_vocabulary(tokens: Sequence[str]) -> bool:
    """English BERT has 4% of its tokens in other scripts; multilingual models have over 30%."""
    return sum(bool(_OTHER_LETTER.search(token)) for token in tokens) < len(tokens) / 10
