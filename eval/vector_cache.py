"""Keep documents' vectors and token data between runs, so that a data set is embedded once."""

import sqlite3
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from retrieval.embed.backends import load_embedder
from retrieval.embed.base import Model, Vectors
from retrieval.embed.names import canonical_name, split_name
from retrieval.embed.tokens import Tokens
from retrieval.errors import StoreError


class CachedEmbedder(Model):
    """Without a file, vectors are kept for this process. Queries are always embedded afresh."""

    def __init__(self, name: str, file: Path | None = None) -> None:
        self.name = canonical_name(name)
        self._model = load_embedder(self.name)
        self.reads_latin_only = self._model.reads_latin_only
        self.gives_tokens = self._model.gives_tokens
        self._file = _open(file)
        self._prefix = f"{self.name}{_fingerprint(Path(split_name(self.name)[0]))}"

    def embed_documents(self, texts: list[str]) -> Vectors:
        return self.embed_passages(texts)[0]

    def embed_passages(self, texts: list[str]) -> tuple[Vectors, list[bytes] | None]:
        kinds = ("document", "tokens") if self.gives_tokens else ("document",)
        keys = {text: [self.key(kind, text) for kind in kinds] for text in texts}
        sql, wanted = "SELECT key, vector FROM vectors WHERE key = ?", chain(*keys.values())
        found = dict(row for key in wanted for row in self._file.execute(sql, [key]))
        if missing := [text for text, own in keys.items() if not found.keys() >= set(own)]:
            vectors, tokens = self._model.embed_passages(missing)
            columns = [[one.tobytes() for one in np.asarray(vectors, "<f4")], tokens or []]
            fresh = {
                key: column[at]
                for at, text in enumerate(missing)
                for key, column in zip(keys[text], columns, strict=False)
            }
            with self._file:
                self._file.executemany("REPLACE INTO vectors VALUES (?, ?)", fresh.items())
            found |= fresh
        stacked = np.stack([np.frombuffer(found[keys[text][0]], "<f4") for text in texts])
        return stacked, [found[keys[text][1]] for text in texts] if self.gives_tokens else None

    def embed_query(self, text: str) -> Vectors:
        return np.asarray(self._model.embed_query(text), np.float32)

    def embed_turn(self, text: str) -> tuple[Any, Tokens | None]:
        return self._model.embed_turn(text)

    def key(self, kind: str, text: str) -> bytes:
        return sha256(f"{self._prefix}\0{kind}\0{text}".encode()).digest()


def _open(path: Path | None) -> sqlite3.Connection:
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(path or ":memory:", timeout=60)
        others = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name <> 'vectors'"
        if db.execute(others).fetchall():
            raise StoreError(f"{path} is another database, not a vector cache.")
        db.execute(
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)"
        )
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"{path} cannot be used as a vector cache: {error}.") from error
    return db


def _fingerprint(folder: Path) -> str:
    """A folder's weights can be trained again under the same name."""
    weights = (
        sorted(path for kind in ("*.safetensors", "*.onnx") for path in folder.rglob(kind))
        if folder.is_absolute()
        else []
    )
    return "".join(f"@{path.stat().st_mtime_ns}" for path in weights)
