"""The one place that decides which back end runs an embedder."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from rerank.checkpoint import CheckpointError, read_verified, shipped_folder
from retrieval.embed.base import DEFAULT_MODEL, STOCK_MODEL, Model
from retrieval.embed.hub import FETCH_STOCK, TOKENIZER_FILE, WEIGHTS_FILE, fetch_stock_model
from retrieval.embed.layout import Layout, read_layout
from retrieval.embed.model_files import ModelFiles, find_files
from retrieval.embed.names import HOSTED_PREFIX, split_name
from retrieval.errors import EmbedderError
from retrieval.system.libraries import first_line, require_extra

if TYPE_CHECKING:
    from retrieval.embed.transformer import TransformerEmbedder

DEFAULT_SHA256 = "8fca5e3661a408e86cf0ded0af44eca742a639e11dab2be983bbca67b6f1ba71"
"""Of the SHA256SUMS beside the shipped model."""
_MAX_DEFAULT_THREADS = 8
_AGENTRANK_FILE = "agentrank_components.pt"


def load_embedder(name: str, threads: int | None = None, dimensions: int | None = None) -> Model:
    """A back end imports its libraries only when it is chosen.

    `dimensions` is how many the caller will keep. The model may still give more.
    """
    if name.startswith(HOSTED_PREFIX):
        require_extra("openai", f"The embedder {name}", EmbedderError)
        from retrieval.embed.hosted import HostedModel

        return HostedModel(name, dimensions)
    load = {DEFAULT_MODEL: _load_default, STOCK_MODEL: _load_stock}.get(name, _load_local)
    return load(name, threads or default_threads())


def default_folder() -> Path:
    return shipped_folder() / "embedder"


def _load_default(name: str, threads: int) -> Model:
    from retrieval.embed.onnx_model import OnnxModel

    try:
        files = read_verified(default_folder(), DEFAULT_SHA256)
    except CheckpointError as error:
        raise EmbedderError(f"{name} is damaged. {error} Install memsift again.") from error
    model = OnnxModel(name, files[TOKENIZER_FILE], files["model.onnx"], Layout(), threads)
    # This is known of it and of the stock model, and measuring it would slow down every start.
    model.token_centre = None
    return model


def _load_stock(name: str, threads: int) -> Model:
    folder = fetch_stock_model()
    from retrieval.embed.onnx_model import OnnxModel

    try:
        model = OnnxModel.from_folder(name, folder, WEIGHTS_FILE, Layout(), threads)
    except Exception as error:
        raise EmbedderError(
            f"The model in {folder} is damaged ({first_line(error)}). "
            f"Run `{FETCH_STOCK}` to download it again."
        ) from error
    model.token_centre = None
    return model


def _load_local(name: str, threads: int) -> Model:
    from retrieval.embed.onnx_model import OnnxModel, UnsupportedGraph

    files = _find(name)
    if files.onnx is None:
        return load_on_torch(name, files)
    folder = files.fetch(files.onnx)
    try:
        layout = read_layout(folder, files.source, split_name(name)[1])
        model = OnnxModel.from_folder(name, folder, files.onnx, layout, threads)
    except Exception as error:
        if isinstance(error, UnsupportedGraph) and files.has_safetensors:
            return load_on_torch(name, files)
        raise EmbedderError(f"Cannot load the embedder {name}: {first_line(error)}.") from error
    if not (layout.pooling or model.pools_itself):
        _warn_of_guess(files.source)
    return model


def load_on_torch(name: str, files: ModelFiles | None = None) -> "TransformerEmbedder":
    """Even if the model has ONNX weights too, as training needs."""
    files = files or _find(name)
    if not files.has_safetensors:
        nor = "" if files.onnx else ", and no model.onnx with a tokenizer.json"
        raise EmbedderError(f"Cannot load the embedder {name}: it has no safetensors weights{nor}.")
    require_extra("rerank", f"The embedder {name} runs only on torch, so it", EmbedderError)
    from retrieval.embed.transformer import TransformerEmbedder

    folder = files.fetch(None)
    try:
        layout = read_layout(folder, files.source, split_name(name)[1])
        model = TransformerEmbedder(name, folder, layout)
    except Exception as error:
        raise EmbedderError(f"Cannot load the embedder {name}: {first_line(error)}.") from error
    if not layout.pooling:
        _warn_of_guess(files.source)
    return model


def _find(name: str) -> ModelFiles:
    source, stated = split_name(name)
    files = find_files(source)
    if _AGENTRANK_FILE in files.names and not stated.pooling:
        raise EmbedderError(
            f"{source} keeps its pooling and projection in {_AGENTRANK_FILE}, which only "
            "AgentRank's own code reads. Pass it as an object with embed_documents and "
            "embed_query. A store that was made with this name holds the bare encoder's vectors, "
            f"and opens with the embedder {source}?pooling=mean"
        )
    return files


def _warn_of_guess(source: str) -> None:
    logging.getLogger("memsift").warning(
        f"{source} does not state its pooling, so the mean of its tokens is used. To confirm or "
        "change that, add ?pooling=mean or ?pooling=cls to the embedder's name."
    )


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_THREADS)
