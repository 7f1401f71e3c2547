"""An encoder that has only safetensors weights, on torch and transformers."""

import math
import threading
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoModel,
    AutoModelForTextEncoding,
    AutoTokenizer,
)

from rerank.config import load_config
from retrieval.embed.layout import Dense, Layout
from retrieval.embed.local import LocalModel, Output, T
from retrieval.text.scripts import is_latin_vocabulary

_BATCH = 32


class TransformerEmbedder(LocalModel):
    runtime = "torch"

    def __init__(self, name: str, folder: Path, layout: Layout) -> None:
        self.name, self.layout = name, layout
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        config = load_config(str(folder))
        self.tokenizer = AutoTokenizer.from_pretrained(
            folder, config=config, trust_remote_code=False
        )
        self.model = _load_encoder(folder, config).to(self.device).eval()
        self._dense = torch.nn.Sequential(*map(_layer, layout.dense))
        # Only a fast tokenizer says where its tokens lie in the text.
        self.gives_tokens = self.tokenizer.is_fast
        sample = [[token] for token in range(0, len(self.tokenizer), 40)]
        self.reads_latin_only = is_latin_vocabulary(self.tokenizer.batch_decode(sample))
        # A fast tokenizer changes its own settings on every call.
        self._tokenizing = threading.Lock()

    def run(self, texts: list[str], prefix: str, then: Callable[[str, Output], T]) -> list[T]:
        order, results = sorted(range(len(texts)), key=lambda at: len(texts[at])), {}
        for start in range(0, len(texts), _BATCH):
            batch = order[start : start + _BATCH]
            with torch.inference_mode():
                outputs = self._outputs([texts[at] for at in batch], prefix)
            for at, (vector, offsets, states) in zip(batch, outputs, strict=True):
                output = Output(vector.numpy().copy(), offsets, states.numpy())
                results[at] = then(texts[at], output)
        return [results[at] for at in range(len(texts))]

    def forward(self, texts: list[str], prefix: str) -> list[tuple[Any, Any, Any]]:
        """As `Output`, with tensors, for training. Texts of like length share their padding."""
        sizes = [len(self.tokenizer.tokenize(text)) + 4 for text in texts]
        order, outputs = sorted(range(len(texts)), key=sizes.__getitem__), dict[int, Any]()
        for _, group in groupby(order, lambda at: round(math.log(sizes[at], 1.2))):
            batch = list(group)
            found = self._outputs([texts[at] for at in batch], prefix)
            outputs.update(zip(batch, found, strict=True))
        return [outputs[at] for at in range(len(texts))]

    def _outputs(self, texts: list[str], prefix: str) -> list[tuple[Any, Any, Any]]:
        """As `Output`, with tensors."""
        with self._tokenizing:
            skipped = 0
            if prefix and not self.layout.pools_prefix:
                ids = self.tokenizer(self.with_prefix("", prefix)).input_ids
                skipped = len(ids) - (ids[-1] in self.tokenizer.all_special_ids)
            inputs = self.tokenizer(
                [self.with_prefix(text, prefix) for text in texts],
                padding=True,
                padding_side="right",
                truncation=True,
                max_length=self.layout.max_tokens,
                return_tensors="pt",
            )
        lengths = inputs["attention_mask"].sum(dim=1).tolist()
        padded = self.model(**inputs.to(self.device)).last_hidden_state.cpu()
        outputs = []
        for at, (states, length) in enumerate(zip(padded, lengths, strict=True)):
            vector = self._dense(self.layout.pool(states[:length], skipped, torch))
            offsets = inputs.encodings[at].offsets[:length] if self.gives_tokens else []
            outputs.append((vector, offsets, states[:length]))
        return outputs


def _load_encoder(folder: Path, config: Any) -> Any:
    # For T5 and its kin, AutoModel would build a decoder too.
    is_listed = type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING
    model, loaded = (AutoModelForTextEncoding if is_listed else AutoModel).from_pretrained(
        folder,
        config=config,
        trust_remote_code=False,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
    )
    # transformers fills missing weights with random numbers. Only the pooler is never used.
    if missing := sorted(key for key in loaded["missing_keys"] if not key.startswith("pooler.")):
        raise ValueError(f"its weights are incomplete: {missing[0]} is missing")
    return model


def _layer(dense: Dense) -> Any:
    weights = load_file(dense.folder / "model.safetensors")
    outputs, inputs = weights["linear.weight"].shape
    linear = torch.nn.Linear(inputs, outputs, bias="linear.bias" in weights)
    linear.load_state_dict({key.removeprefix("linear."): weights[key] for key in weights})
    return torch.nn.Sequential(linear, getattr(torch.nn, dense.activation)())
