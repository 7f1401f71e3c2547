"""From a query and a text to the ids that a cross-encoder reads."""

import json
import re
from collections.abc import Mapping, Sequence
from copy import copy

from tokenizers import BertWordPieceTokenizer, Tokenizer

from rerank.inputs import MAX_TOKENS

_PLAIN = re.compile(r"[ -~\t\n\r]*")
_SPECIAL = re.compile(r"\[[A-Z]+\]")
_WORD = re.compile(r"[a-z0-9]+|\S")
_ROOM = MAX_TOKENS - len(["[CLS]", "[SEP]", "[SEP]"])

Encoded = tuple[list[int], list[int]]


class PairTokenizer:
    """Plain ASCII for an uncased BERT is looked up word by word. The library tracks every
    character's offset, which would cost a fifth of the whole scoring."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._words: dict[str, int] = {}
        if "tokenizer.json" in files:
            self._tokenizer = Tokenizer.from_str(files["tokenizer.json"].decode())
        else:
            config = json.loads(files.get("tokenizer_config.json", b"{}"))
            lines = files["vocab.txt"].decode().removesuffix("\n").split("\n")
            words = {word.removesuffix("\r"): number for number, word in enumerate(lines)}
            is_uncased = config.get("do_lower_case", True)
            self._words = words if is_uncased else {}
            self._tokenizer = BertWordPieceTokenizer(
                words,
                lowercase=is_uncased,
                strip_accents=config.get("strip_accents"),
                handle_chinese_chars=config.get("tokenize_chinese_chars", True),
            )._tokenizer
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._uncut = copy(self._tokenizer)
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._model = self._tokenizer.model

    def encode(self, query: str, texts: Sequence[str]) -> list[Encoded]:
        """Each pair's ids and token types, cut to MAX_TOKENS."""
        if not self._words:
            return [self.encode_fully(query, text) for text in texts]
        asked = self._look_up(query)
        return [self._pair(asked, self._look_up(text)) for text in texts]

    def encode_fully(self, query: str, text: str) -> Encoded:
        pair = self._tokenizer.encode(query, text)
        return pair.ids, pair.type_ids

    def id_of(self, token: str) -> int:
        return int(self._tokenizer.encode(token, add_special_tokens=False).ids[0])

    def _pair(self, asked: list[int], said: list[int]) -> Encoded:
        # As in the library, the longer of the two is cut first, and gets the odd token.
        if len(asked) > len(said):
            said = said[: _ROOM // 2]
            asked = asked[: _ROOM - len(said)]
        else:
            asked = asked[: _ROOM // 2]
            said = said[: _ROOM - len(asked)]
        start, end = self._words["[CLS]"], self._words["[SEP]"]
        return [start, *asked, end, *said, end], [0] * (len(asked) + 2) + [1] * (len(said) + 1)

    def _look_up(self, text: str) -> list[int]:
        if not _PLAIN.fullmatch(text) or _SPECIAL.search(text):
            encoded: list[int] = self._uncut.encode(text, add_special_tokens=False).ids
            return encoded
        ids, words = [], self._words
        for word in _WORD.findall(text.lower()):
            if word in words:
                ids.append(words[word])
            else:
                ids += [piece.id for piece in self._model.tokenize(word)]
        return ids
