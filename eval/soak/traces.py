"""The bytes that a note of the soak leaves in a store's files, and how to find them."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import shake_128
from pathlib import Path

import numpy as np
from retrieval.eval.soak.model import Note

from retrieval.embed.base import Model, Vectors, unit
from retrieval.index.postings import term_key

TEXT_MARKER, _FIELD_MARKER = re.compile("t[0-9]{7}"), re.compile("f[0-9]{7}")
_DIMENSIONS = 64

Traces = dict[bytes, str]
"""Eight bytes each, with words for what they are."""


class MarkerEmbedder(Model):
    """Its output follows from a text's marker alone, so it is known however the text is cut."""

    name = "markers for the soak"
    gives_tokens = True

    def embed_documents(self, texts: list[str]) -> list[Vectors]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> Vectors:
        return unit(np.frombuffer(_noise("vector", text, 2 * _DIMENSIONS), "<i2"))

    def embed_passages(self, texts: list[str]) -> tuple[list[Vectors], list[bytes]]:
        return self.embed_documents(texts), [_noise("tokens", text, _DIMENSIONS) for text in texts]


def _noise(purpose: str, text: str, size: int) -> bytes:
    marker = TEXT_MARKER.search(text)
    return shake_128(f"{purpose} {marker[0] if marker else text}".encode()).digest(size)


def traces_of(notes: Iterable[Note]) -> Traces:
    return {trace: what for note in notes for trace, what in _traces(note).items()}


@lru_cache(maxsize=4096)
def _traces(note: Note) -> Traces:
    [vector], [tokens] = MarkerEmbedder().embed_passages([note.marker])
    fields = _FIELD_MARKER.findall(str([note.speaker, note.session, note.remark, note.tags]))
    parts = {
        note.marker.encode(): "text",
        term_key(note.marker).to_bytes(8, "little"): "index term",
        vector.astype("<f2").tobytes()[:8]: "vector",
        tokens[:8]: "token data",
    } | {one.encode(): f"field {one}" for one in fields}
    return {trace: f"{name} of {note.key}" for trace, name in parts.items()}


def find_in_files(path: Path, traces: Collection[bytes]) -> set[bytes]:
    """Those of `traces` that are in the store's file or beside it.

    This process must not have the store open, because closing a file drops its locks on it.
    """
    wanted, found = np.frombuffer(b"".join(traces), np.uint64), set[bytes]()
    for ending in ("", "-wal", "-shm", "-journal") if traces else ():
        with suppress(FileNotFoundError):
            content = Path(f"{path}{ending}").read_bytes()
            for shift in range(min(8, len(content))):
                words = np.frombuffer(content, np.uint64, (len(content) - shift) // 8, shift)
                # There are thousands of traces, so their first bits set most places aside.
                words = words[np.isin(words >> 44, wanted >> 44, kind="table")]
                found |= {word.tobytes() for word in words[np.isin(words, wanted)]}
    return found
