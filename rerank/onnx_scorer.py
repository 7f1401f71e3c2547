"""Score pairs on onnxruntime, without torch."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tokenizers import BertWordPieceTokenizer, Tokenizer

from rerank.recipe import MAX_TOKENS, Floats
from rerank.runtime import new_session

_BATCH = 4


def load_tokenizer(files: Mapping[str, bytes]) -> Tokenizer:
    if "tokenizer.json" in files:
        tokenizer = Tokenizer.from_str(files["tokenizer.json"].decode())
    else:
        config = json.loads(files.get("tokenizer_config.json", b"{}"))
        words = files["vocab.txt"].decode().removesuffix("\n").split("\n")
        tokenizer = BertWordPieceTokenizer(
            {word.removesuffix("\r"): number for number, word in enumerate(words)},
            lowercase=config.get("do_lower_case", True),
            strip_accents=config.get("strip_accents"),
            handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        )._tokenizer
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    return tokenizer


class OnnxScorer:
    @staticmethod
    def can_tokenize(files: Mapping[str, bytes]) -> bool:
        is_bert = json.loads(files["config.json"]).get("model_type") == "bert"
        return "tokenizer.json" in files or (is_bert and "vocab.txt" in files)

    def __init__(self, files: Mapping[str, bytes], threads: int) -> None:
        self._threads = threads
        self._tokenizer = load_tokenizer(files)
        self._padding = json.loads(files["config.json"]).get("pad_token_id") or 0
        self._session = new_session(files["model.onnx"])
        self._inputs = [one.name for one in self._session.get_inputs()]

    def logits(self, query: str, texts: Sequence[str]) -> Floats:
        # Texts of like length share a batch, so that little of it is padding.
        order = sorted(range(len(texts)), key=lambda at: -len(texts[at]))
        batches = [
            [texts[at] for at in order[start : start + _BATCH]]
            for start in range(0, len(order), _BATCH)
        ]
        with ThreadPoolExecutor(self._threads) as pool:
            logits = list(pool.map(self._run, [query] * len(batches), batches))
        return np.concatenate(logits)[np.argsort(order)]

    def _run(self, query: str, texts: Sequence[str]) -> Floats:
        pairs = [self._tokenizer.encode(query, text) for text in texts]
        ids, types, mask = np.zeros((3, len(pairs), max(map(len, pairs))), np.int64)
        ids[:] = self._padding
        for row, pair in enumerate(pairs):
            end = len(pair)
            ids[row, :end], types[row, :end], mask[row, :end] = pair.ids, pair.type_ids, 1
        given = {"input_ids": ids, "token_type_ids": types, "attention_mask": mask}
        logits: Floats = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return logits
