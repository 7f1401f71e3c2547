"""The default embedder: all-MiniLM-L6-v2 with int8 weights, on onnxruntime."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from rerank.runtime import new_session
from retrieval.embed.base import Model, Vectors
from retrieval.embed.hub import FETCH_COMMAND, TOKENIZER_FILE, WEIGHTS_FILE
from retrieval.embed.tokens import Offsets, Tokens, passage_bits, query_tokens
from retrieval.errors import EmbedderError
from retrieval.libraries import first_line

_MAX_TOKENS = 512
_MAX_CHARACTERS = 16 * _MAX_TOKENS


class MiniLM(Model):
    is_thread_safe = True
    gives_tokens = True
    reads_latin_only = True

    def __init__(self, name: str, folder: Path, threads: int) -> None:
        self.name = name
        self._threads = threads
        try:
            self._tokenizer = Tokenizer.from_str((folder / TOKENIZER_FILE).read_text("utf-8"))
            self._session = new_session(str(folder / WEIGHTS_FILE))
        except Exception as error:
            raise EmbedderError(
                f"The model in {folder} is damaged ({first_line(error)}). "
                f"Run `{FETCH_COMMAND}` to download it again."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)

    def embed_documents(self, texts: list[str]) -> Vectors:
        return self.embed_passages(texts)[0]

    def embed_passages(self, texts: list[str]) -> tuple[Vectors, list[bytes]]:
        # One text a run: activations are quantised over the whole input, so in a batch a
        # vector would depend on its batch mates.
        if len(texts) == 1 or self._threads == 1:
            embedded = list(map(self._passage, texts))
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                embedded = list(pool.map(self._passage, texts))
        return np.stack([vector for vector, _ in embedded]), [bits for _, bits in embedded]

    def embed_query(self, text: str) -> Vectors:
        return self.embed_turn(text)[0]

    def embed_turn(self, text: str) -> tuple[Vectors, Tokens | None]:
        offsets, states = self._run(text)
        return states.mean(axis=0), query_tokens(text, offsets, states)

    def _passage(self, text: str) -> tuple[Vectors, bytes]:
        offsets, states = self._run(text)
        return states.mean(axis=0), passage_bits(text, offsets, states)

    def _run(self, text: str) -> tuple[Offsets, Vectors]:
        """Where each token lies in the text, and its vector."""
        encoding = self._tokenizer.encode(text[:_MAX_CHARACTERS])
        ids = np.array([encoding.ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return encoding.offsets, self._session.run(None, inputs)[0][0]
