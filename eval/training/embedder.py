"""Fine-tune a sentence-transformers model on labelled questions."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from retrieval.eval.configuration import Configuration
from retrieval.eval.datasets.model import Question
from retrieval.eval.metrics import compare, measure
from retrieval.eval.runner import run
from retrieval.eval.training.batches import scopes_of
from retrieval.eval.training.fine_tuning import Recipe, fine_tune
from retrieval.eval.training.pools import held_out_folds
from retrieval.eval.workbench import Workbench

from rerank.training.network import write_json
from retrieval.embed.backends import load_on_torch
from retrieval.embed.base import DEFAULT_MODEL, STOCK_MODEL
from retrieval.embed.export import write_model, write_onnx
from retrieval.embed.names import HOSTED_PREFIX, canonical_name
from retrieval.errors import EmbedderError

_MODES = ("dense", "memory")


def train_embedder(
    benches: Sequence[Workbench],
    folder: Path,
    base: str,
    epochs: int,
    learning_rate: float,
    seed: int,
) -> dict[str, Any]:
    """Write the model, and return its figures on the held-out questions, before and after."""
    if base in (DEFAULT_MODEL, STOCK_MODEL):
        raise ValueError(
            f"{base} has only quantised weights. Train sentence-transformers/all-MiniLM-L6-v2."
        )
    if base.startswith(HOSTED_PREFIX):
        raise ValueError(f"{base} runs on a server. Only a hub id or a folder can be trained.")
    embedder = load_on_torch(canonical_name(base))
    asked = [(bench.dataset.name, one) for bench in benches for one in bench.dataset.questions]
    folds = held_out_folds(asked, seed)
    held_out = [
        one for (_, one), fold in zip(asked, folds, strict=True) if one.evidence and not fold
    ]
    kept = {id(one) for (_, one), fold in zip(asked, folds, strict=True) if fold}
    parts = [b.asking([one for one in b.dataset.questions if id(one) in kept]) for b in benches]
    scopes = [scope for part in parts for scope in scopes_of(part, base)]
    fine_tune(embedder, scopes, Recipe(epochs, learning_rate, seed))
    write_model(embedder, folder)
    try:
        write_onnx(embedder, folder)
    except EmbedderError as error:
        logging.getLogger("memsift").warning("%s. The trained model runs on torch.", error)
    figures = _compare(benches, held_out, base, str(folder))
    meta = {
        "training_questions": len(kept),
        "held_out_questions": len(held_out),
        "held_out": figures,
    }
    write_json(folder / "run_meta.json", meta)
    return meta


def _compare(
    benches: Iterable[Workbench], held_out: Sequence[Question], base: str, trained: str
) -> dict[str, Any]:
    """Each search runs against the whole of its scope, embedded again."""
    configurations = [
        Configuration(mode, mode, model) for mode in _MODES for model in (base, trained)
    ]
    measured: list[list[dict[str, float]]] = [[] for _ in configurations]
    wanted = set(map(id, held_out))
    for bench in benches:
        asked = [question for question in bench.dataset.questions if id(question) in wanted]
        for figures, one in zip(measured, run(bench.asking(asked), configurations), strict=True):
            figures += [
                measure(answer.ranking, answer.question.evidence, 10) for answer in one.answers
            ]
    return {
        mode: {metric: compare(before, after, metric) for metric in ("hit@10", "recall@10", "mrr")}
        for mode, before, after in zip(_MODES, measured[::2], measured[1::2], strict=True)
    }
