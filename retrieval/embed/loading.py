"""From a model's name to the model."""

import os
from pathlib import Path

from rerank.libraries import first_line, require_extra
from retrieval.embed.base import DEFAULT_MODEL, Embedder
from retrieval.embed.hub import fetch_default_model
from retrieval.errors import EmbedderError

_MAX_DEFAULT_THREADS = 8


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


def load_embedder(name: str, threads: int | None = None) -> Embedder:
    if name == DEFAULT_MODEL:
        folder = fetch_default_model()
        from retrieval.embed.minilm import MiniLM

        return MiniLM(folder, threads or default_threads())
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
