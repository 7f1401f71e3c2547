"""Score pairs with any AutoModelForSequenceClassification."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rerank.checkpoint import CheckpointError
from rerank.config import load_config
from rerank.inputs import BERT_INPUTS, DIVIDER, MAX_TOKENS, token_types
from rerank.recipe import Floats

_BATCH = 16
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", ".model")


class TorchScorer:
    def __init__(self, files: Mapping[str, bytes], marks_matches: bool) -> None:
        if not any(name.endswith(_VOCABULARIES) for name in files):
            raise CheckpointError("SHA256SUMS lists no vocabulary, such as vocab.txt.")
        # transformers reads folders. A private one holds the verified bytes and nothing else.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, content in files.items():
                if "/" not in name:
                    Path(folder, name).write_bytes(content)
            local = {
                "config": load_config(folder),
                "local_files_only": True,
                "trust_remote_code": False,
            }
            self._tokenizer = AutoTokenizer.from_pretrained(folder, **local)
            self._model, loaded = AutoModelForSequenceClassification.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **local
            )
        if missing := sorted(loaded["missing_keys"]):
            # transformers would fill them with random numbers.
            raise CheckpointError(f"model.safetensors has no weights for {missing[0]}.")
        self._model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self._divider = self._tokenizer.convert_tokens_to_ids(DIVIDER) if marks_matches else None
        self._tokenizing = threading.Lock()

    def logits(self, query: str, texts: Sequence[str]) -> Floats:
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        batches = []
        for start in range(0, len(order), _BATCH):
            batch = [texts[at] for at in order[start : start + _BATCH]]
            with self._tokenizing:
                inputs = self._tokenizer(
                    [query] * len(batch),
                    batch,
                    padding=True,
                    truncation=True,
                    max_length=MAX_TOKENS,
                    return_tensors="pt",
                )
            if self._divider is not None:
                ids, sides, mask = (inputs[name].numpy() for name in BERT_INPUTS)
                sides[:] = token_types(ids, sides, mask, self._divider)
            with torch.inference_mode():
                batches.append(self._model(**inputs.to(self._model.device)).logits.cpu().numpy())
        return np.concatenate(batches)[np.argsort(order)]
