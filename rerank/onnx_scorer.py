"""Score pairs on onnxruntime, without torch."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rerank.config import model_type
from rerank.inputs import BERT_INPUTS, DIVIDER, Integers, token_types
from rerank.recipe import Floats
from rerank.runtime import new_session
from rerank.tokenizer import Encoded, PairTokenizer

_BATCH = 4


class OnnxScorer:
    @staticmethod
    def can_tokenize(files: Mapping[str, bytes]) -> bool:
        is_bert = model_type(json.loads(files["config.json"])) == "bert"
        return "tokenizer.json" in files or (is_bert and "vocab.txt" in files)

    def __init__(self, files: Mapping[str, bytes], threads: int, marks_matches: bool) -> None:
        self._threads = threads
        self._tokenizer = PairTokenizer(files)
        self._divider = self._tokenizer.id_of(DIVIDER) if marks_matches else None
        self._padding = json.loads(files["config.json"]).get("pad_token_id") or 0
        self._session = new_session(files["model.onnx"])
        self._inputs = [one.name for one in self._session.get_inputs()]

    def logits(self, query: str, texts: Sequence[str]) -> Floats:
        pairs = self._tokenizer.encode(query, texts)
        # Pairs of like length share a batch, so that little of it is padding.
        order = sorted(range(len(pairs)), key=lambda at: -len(pairs[at][0]))
        inputs = self._padded([pairs[at] for at in order])
        batches = [
            inputs[:, start : start + _BATCH, : len(pairs[order[start]][0])]
            for start in range(0, len(order), _BATCH)
        ]
        with ThreadPoolExecutor(self._threads) as pool:
            logits = list(pool.map(self._run, batches))
        return np.concatenate(logits)[np.argsort(order)]

    def _padded(self, pairs: Sequence[Encoded]) -> Integers:
        """BERT's three inputs, for pairs whose longest comes first."""
        ids, types, mask = inputs = np.zeros((3, len(pairs), len(pairs[0][0])), np.int64)
        ids[:] = self._padding
        for row, (own_ids, own_types) in enumerate(pairs):
            end = len(own_ids)
            ids[row, :end], types[row, :end], mask[row, :end] = own_ids, own_types, 1
        if self._divider is not None:
            types[:] = token_types(ids, types, mask, self._divider)
        return inputs

    def _run(self, batch: Integers) -> Floats:
        given = dict(zip(BERT_INPUTS, np.ascontiguousarray(batch), strict=True))
        logits: Floats = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return logits
