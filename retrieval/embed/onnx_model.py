"""An encoder with ONNX weights, on onnxruntime."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer

from rerank.runtime import new_session
from retrieval.embed.base import Vectors
from retrieval.embed.hub import TOKENIZER_FILE
from retrieval.embed.layout import Dense, Layout
from retrieval.embed.local import LocalModel, Output, T
from retrieval.text.scripts import is_latin_vocabulary

_INPUTS: dict[str, Callable[[Any], Any]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.arange(ids.size, dtype=ids.dtype)[None],
}
_INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
_STATES = ("last_hidden_state", "token_embeddings")
_POOLED = "sentence_embedding"
_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"Identity": np.asarray, "Tanh": np.tanh}


class UnsupportedGraph(ValueError):
    """The ONNX file is sound, but is not an encoder that this module knows how to run."""


class OnnxModel(LocalModel):
    runtime = "onnxruntime"
    is_thread_safe = True

    def __init__(
        self, name: str, tokenizer: bytes, graph: str | bytes, layout: Layout, threads: int
    ) -> None:
        """`graph` is a file's path or its content."""
        self.name, self.layout, self._threads = name, layout, threads
        self._tokenizer = Tokenizer.from_buffer(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(layout.max_tokens)
        self._session = new_session(graph)
        self._inputs = _inputs(self._session)
        names = [one.name for one in self._session.get_outputs()]
        states = [name for name in _STATES if name in names][:1]
        self.pools_itself = _POOLED in names and not (states and layout.pooling)
        """The graph's own vector is used, because nothing says how to make one from its tokens."""
        self.gives_tokens = bool(states)
        self._outputs = states + [_POOLED] * self.pools_itself
        if not self._outputs:
            raise UnsupportedGraph(f"its ONNX graph has none of the outputs {(*_STATES, _POOLED)}")
        self._dense = [] if self.pools_itself else [_layer(one) for one in layout.dense]

    @classmethod
    def from_folder(
        cls, name: str, folder: Path, weights: str, layout: Layout, threads: int
    ) -> Self:
        tokenizer = (folder / TOKENIZER_FILE).read_bytes()
        return cls(name, tokenizer, str(folder / weights), layout, threads)

    @cached_property
    def reads_latin_only(self) -> bool:  # type: ignore[override]
        sample = range(0, self._tokenizer.get_vocab_size(), 40)
        return is_latin_vocabulary([self._tokenizer.decode([token]) for token in sample])

    def run(self, texts: list[str], prefix: str, then: Callable[[str, Output], T]) -> list[T]:
        skipped = 0
        if prefix and not self.layout.pools_prefix:
            marks = self._tokenizer.encode(self.with_prefix("", prefix)).special_tokens_mask
            skipped = len(marks) - marks[-1]

        def one(text: str) -> T:
            return then(text, self._output(self.with_prefix(text, prefix), skipped))

        # One text a run: an int8 model quantises its activations over the whole input, so in a
        # batch a vector would depend on its batch mates.
        if len(texts) == 1 or self._threads == 1:
            return list(map(one, texts))
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(one, texts))

    def _output(self, text: str, skipped: int) -> Output:
        encoding = self._tokenizer.encode(text)
        ids = encoding.ids
        inputs = {name: _INPUTS[name](np.array([ids], kind)) for name, kind in self._inputs}
        found = [np.asarray(one[0], np.float32) for one in self._session.run(self._outputs, inputs)]
        vector = found[-1] if self.pools_itself else self.layout.pool(found[0], skipped)
        for layer in self._dense:
            vector = layer(vector)
        return Output(vector, encoding.offsets, found[0])


def _inputs(session: Any) -> list[tuple[str, type]]:
    wanted = session.get_inputs()
    if odd := [one for one in wanted if one.name not in _INPUTS or one.type not in _INTEGERS]:
        raise UnsupportedGraph(f"its ONNX graph wants the input {odd[0].name}, as no encoder does")
    return [(one.name, _INTEGERS[one.type]) for one in wanted]


def _layer(dense: Dense) -> Callable[[Vectors], Vectors]:
    from safetensors.numpy import load_file

    if dense.activation not in _ACTIVATIONS:
        raise UnsupportedGraph(f"the activation {dense.activation} runs only on torch")
    weights = load_file(dense.folder / "model.safetensors")
    activate = _ACTIVATIONS[dense.activation]
    matrix, bias = weights["linear.weight"], weights.get("linear.bias", 0)
    return lambda vector: activate(matrix @ vector + bias)
