"""Fine-tune a sentence-transformers model on labelled questions."""

import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from retrieval.eval.configuration import Configuration
from retrieval.eval.datasets.model import Question
from retrieval.eval.metrics import interval, measure
from retrieval.eval.runner import run
from retrieval.eval.training.pools import Mined, hold_out, mine
from retrieval.eval.workbench import Workbench
from tqdm import tqdm

from rerank.training.network import write_json
from retrieval.embed.backends import load_on_torch
from retrieval.embed.base import DEFAULT_MODEL
from retrieval.embed.export import write_model, write_onnx
from retrieval.embed.names import HOSTED_PREFIX, canonical_name
from retrieval.embed.transformer import TransformerEmbedder
from retrieval.errors import EmbedderError
from retrieval.text.passages import split_passages, with_speaker

_BATCH = 16
_HARD_AMONG = 20
_INVERSE_TEMPERATURE = 20.0
_MODES = ("dense", "memory")


class _Triples(NamedTuple):
    query: str
    right: list[str]
    wrong: list[str]


def train_embedder(
    benches: Sequence[Workbench],
    folder: Path,
    base: str,
    epochs: int,
    learning_rate: float,
    seed: int,
) -> dict[str, Any]:
    """Write the model, and return its figures on the held-out questions, before and after."""
    if base == DEFAULT_MODEL:
        raise ValueError(
            f"{base} is a quantised copy. Train sentence-transformers/all-MiniLM-L6-v2."
        )
    if base.startswith(HOSTED_PREFIX):
        raise ValueError(f"{base} runs on a server. Only a hub id or a folder can be trained.")
    embedder = load_on_torch(canonical_name(base))
    training, held_out = hold_out([one for b in benches for one in mine(b, ["dense"], base)], seed)
    examples = _examples(benches, training)
    if not examples:
        raise ValueError("No training question has both right and wrong memories.")
    _fine_tune(embedder, examples, epochs, learning_rate, seed)
    write_model(embedder, folder)
    try:
        write_onnx(embedder, folder)
    except EmbedderError as error:
        logging.getLogger("memsift").warning("%s. The trained model runs on torch.", error)
    figures = _compare(benches, [question for question, _ in held_out], base, str(folder))
    meta = {
        "training_questions": len(examples),
        "held_out_questions": len(held_out),
        "held_out": figures,
    }
    write_json(folder / "run_meta.json", meta)
    return meta


def _examples(benches: Iterable[Workbench], training: Mined) -> list[_Triples]:
    memories = {
        (b.dataset.name, m["scope"], m["id"]): m for b in benches for m in b.dataset.memories
    }
    examples = []
    for question, pool in training:
        in_pool = {one.id: with_speaker(one.passage, one.speaker) for one in pool.candidates}
        right = [
            in_pool.get(name) or _opening(memories[pool.source, question.scope, name])
            for name in question.evidence
        ]
        if wrong := [text for text in in_pool.values() if text not in right]:
            examples.append(_Triples(question.text, right, wrong[:_HARD_AMONG]))
    return examples


def _opening(memory: dict[str, Any]) -> str:
    _, end = split_passages(memory["text"])[0]
    return with_speaker(memory["text"][:end], memory.get("speaker"))


def _fine_tune(
    embedder: TransformerEmbedder, examples: Sequence[_Triples], epochs: int, rate: float, seed: int
) -> None:
    """Each query must pick its right text from its hard negative and all of its batch's texts."""
    chance = np.random.default_rng(seed)
    torch.manual_seed(seed)
    count = math.ceil(len(examples) / _BATCH)
    steps = [
        at for _ in range(epochs) for at in np.array_split(chance.permutation(len(examples)), count)
    ]
    optimiser = torch.optim.AdamW(embedder.model.parameters(), rate)
    pace = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda at: min(10 * (at + 1) / len(steps), 1 - at / len(steps))
    )
    for step in tqdm(steps, "training", disable=None, leave=False):
        batch = [examples[at] for at in step]
        texts = [one.right[chance.integers(len(one.right))] for one in batch]
        texts += [one.wrong[chance.integers(len(one.wrong))] for one in batch]
        queries = embedder.forward([one.query for one in batch], embedder.layout.query_prefix)
        documents = embedder.forward(texts, embedder.layout.document_prefix)
        # A batch mate's text may be right for this query too, and is then no negative.
        also_right = torch.tensor([[text in one.right for text in texts] for one in batch])
        also_right.fill_diagonal_(False)
        scores = (_INVERSE_TEMPERATURE * queries @ documents.T).masked_fill(also_right, -1e4)
        torch.nn.functional.cross_entropy(scores, torch.arange(len(batch))).backward()
        torch.nn.utils.clip_grad_norm_(embedder.model.parameters(), 1.0)
        optimiser.step()
        pace.step()
        optimiser.zero_grad()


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
        mode: {
            metric: {
                "before": fmean(one[metric] for one in before),
                "after": fmean(one[metric] for one in after),
                "gain": interval(
                    [b[metric] - a[metric] for a, b in zip(before, after, strict=True)]
                )._asdict(),
            }
            for metric in ("hit@10", "recall@10", "mrr")
        }
        for mode, before, after in zip(_MODES, measured[::2], measured[1::2], strict=True)
    }
