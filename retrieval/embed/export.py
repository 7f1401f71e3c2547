"""Write a model that runs on torch as a folder that needs none."""

import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from retrieval.embed.base import PROBES
from retrieval.embed.layout import POOLING_FLAGS, read_layout
from retrieval.embed.names import Usage
from retrieval.embed.onnx_model import OnnxModel
from retrieval.embed.transformer import TransformerEmbedder
from retrieval.errors import EmbedderError
from retrieval.system.libraries import first_line

_WEIGHTS = "onnx/model.onnx"
_MODULE = "sentence_transformers.models."


def write_model(embedder: TransformerEmbedder, folder: Path) -> None:
    """In sentence-transformers' layout, with its pooling, projections and prefixes."""
    layout = embedder.layout
    embedder.model.save_pretrained(folder)
    embedder.tokenizer.save_pretrained(folder)
    pooling = {flag: mode in (layout.pooling or ["mean"]) for flag, mode in POOLING_FLAGS.items()}
    width = {"word_embedding_dimension": embedder.model.config.hidden_size}
    pooling["include_prompt"] = layout.pools_prefix
    _write(folder / "1_Pooling/config.json", width | pooling)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    for dense in layout.dense:
        modules.append((f"{len(modules)}_Dense", "Dense"))
        shutil.copytree(dense.folder, folder / modules[-1][0])
    listed = [
        {"idx": number, "name": str(number), "path": path, "type": _MODULE + kind}
        for number, (path, kind) in enumerate(modules)
    ]
    _write(folder / "modules.json", listed)
    encoder = {"max_seq_length": layout.max_tokens, "do_lower_case": layout.lowers_case}
    _write(folder / "sentence_bert_config.json", encoder)
    prompts = {"query": layout.query_prefix, "document": layout.document_prefix}
    _write(folder / "config_sentence_transformers.json", {"prompts": prompts})


def write_onnx(embedder: TransformerEmbedder, folder: Path) -> None:
    """Add ONNX weights to what `write_model` wrote. They stay only if they give its vectors."""
    (path := folder / _WEIGHTS).parent.mkdir(exist_ok=True)
    try:
        # The example has padding, so that the masking is a part of the graph.
        example = embedder.tokenizer(list(PROBES[:2]), padding=True, return_tensors="pt")
        trace(embedder, example, path)
        stated = Usage(embedder.layout.query_prefix, embedder.layout.document_prefix)
        layout = read_layout(folder, "", stated)
        exported = OnnxModel.from_folder(embedder.name, folder, _WEIGHTS, layout, 1)
        texts = ["ok", *PROBES, " ".join(PROBES)]
        expected = embedder.embed_documents(texts)
        if not np.allclose(exported.embed_documents(texts), expected, atol=1e-3):
            raise ValueError("the graph gives other vectors than the model")
    except Exception as error:
        shutil.rmtree(path.parent)
        message = f"{embedder.name} cannot be written as ONNX: {first_line(error)}"
        raise EmbedderError(message) from error


class _States(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, inputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs = model, inputs

    def forward(self, *values: Any) -> Any:
        return self.model(**dict(zip(self.inputs, values, strict=True))).last_hidden_state


def trace(embedder: TransformerEmbedder, example: Any, path: Path) -> None:
    """Write a graph that takes the inputs of this tokenised example."""
    inputs = list(example.to(embedder.device))
    axes = {name: {0: "texts", 1: "tokens"} for name in [*inputs, "last_hidden_state"]}
    # The tracer warns of every branch. Comparing the vectors afterwards settles it.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _States(embedder.model, inputs).eval(),
            tuple(example.values()),
            str(path),
            input_names=inputs,
            output_names=["last_hidden_state"],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=2) + "\n", "utf-8")
