"""Keep document vectors between runs, so that a data set is embedded once."""

from hashlib import sha256
from pathlib import Path

import numpy as np

from retrieval.embed.backends import canonical_name, load_embedder
from retrieval.embed.base import Model, Vectors
from retrieval.store.sqlite.vector_file import VectorFile


class CachedEmbedder(Model):
    """Without a file, vectors are kept for this process. Queries are always embedded afresh."""

    def __init__(self, name: str, file: Path | None = None) -> None:
        self.name = canonical_name(name)
        self._model = load_embedder(self.name)
        self.reads_latin_only = self._model.reads_latin_only
        self._vectors = VectorFile(file)
        self._prefix = f"{self.name}{_fingerprint(Path(self.name))}\0document\0"

    def embed_documents(self, texts: list[str]) -> Vectors:
        keys = {text: sha256((self._prefix + text).encode()).digest() for text in texts}
        found = self._vectors.get(keys.values())
        if missing := [text for text, key in keys.items() if key not in found]:
            vectors = np.asarray(self._model.embed_documents(missing), "<f4")
            fresh = {keys[text]: one.tobytes() for text, one in zip(missing, vectors, strict=True)}
            self._vectors.put(fresh)
            found |= fresh
        return np.stack([np.frombuffer(found[keys[text]], "<f4") for text in texts])

    def embed_query(self, text: str) -> Vectors:
        return np.asarray(self._model.embed_query(text), np.float32)


def _fingerprint(folder: Path) -> str:
    """A folder's weights can be trained again under the same name."""
    weights = sorted(folder.glob("*.safetensors")) if folder.is_absolute() else []
    return "".join(f"@{path.stat().st_mtime_ns}" for path in weights)
