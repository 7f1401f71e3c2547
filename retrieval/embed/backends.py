"""The one place that decides which back end runs an embedder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from retrieval.embed.base import DEFAULT_MODEL, Embedder, Model
from retrieval.embed.hub import fetch_default_model
from retrieval.errors import EmbedderError
from retrieval.libraries import first_line, require_extra

OBJECT_PREFIX = "object "
"""Starts the name of an embedder that cannot be loaded by name."""

_MAX_DEFAULT_THREADS = 8


class Backend(NamedTuple):
    accepts: Callable[[str], bool]
    """Whether it runs the model with this name."""
    load: Callable[[str, int], Model]
    """From the name and a number of threads. It imports its libraries only when it is called."""


def _load_minilm(name: str, threads: int) -> Model:
    folder = fetch_default_model()
    from retrieval.embed.minilm import MiniLM

    return MiniLM(name, folder, threads)


def _load_transformer(name: str, threads: int) -> Model:
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise EmbedderError(f"The embedder's folder {name} does not exist.")
    require_extra("rerank", f"The embedder {name}", EmbedderError)
    from retrieval.embed.transformer import TransformerEmbedder

    try:
        return TransformerEmbedder(name)
    except Exception as error:
        raise EmbedderError(
            f"Cannot load the embedder {name}: {first_line(error)}. If it is not downloaded yet, "
            f"run `memsift doctor --fetch --embedder {name}` while online."
        ) from error


BACKENDS = (
    Backend(lambda name: name == DEFAULT_MODEL, _load_minilm),
    Backend(lambda name: True, _load_transformer),
)
"""The first that accepts a name runs it."""


def load_embedder(name: str, threads: int | None = None) -> Model:
    backend = next(one for one in BACKENDS if one.accepts(name))
    return backend.load(name, threads or default_threads())


class OwnEmbedder(Model):
    """A caller's object. It is trusted with every script, but not with threads."""

    def __init__(self, embedder: Embedder) -> None:
        self.name = OBJECT_PREFIX + type(embedder).__name__
        self._embedder = embedder

    def embed_documents(self, texts: list[str], /) -> Any:
        return self._embedder.embed_documents(texts)

    def embed_query(self, text: str, /) -> Any:
        return self._embedder.embed_query(text)


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_THREADS)


def canonical_name(name: str | os.PathLike[str]) -> str:
    """A folder as an absolute path, so that a store finds it from any directory."""
    text = os.fspath(name)
    if not text.strip():
        raise ValueError("embedder must not be blank. For keywords only, use embedder=False.")
    folder = Path(text).expanduser()
    is_folder = not isinstance(name, str) or text.startswith((".", "~")) or folder.is_dir()
    return str(folder.resolve()) if is_folder and text != DEFAULT_MODEL else text
