"""Fit the heads of retrieval/rank/heads.py on the text that the default embedder learned from.

python -m retrieval.eval.fitting.shipped.heads
"""

import json
from collections import defaultdict
from typing import Any

import numpy as np
from retrieval.eval.fitting.newton import logistic_loss, minimise
from retrieval.eval.training.batches import Scope, batch, scopes_of
from retrieval.eval.training.shipped.sources import embedder_sets
from retrieval.eval.workbench import Workbench

from retrieval.context.sentences import unit_signs
from retrieval.core.arrays import Array
from retrieval.embed.base import DEFAULT_DIMENSIONS, DEFAULT_MODEL
from retrieval.embed.encoder import Encoder
from retrieval.embed.tokens import split_bits
from retrieval.rank.heads import FILE

_PULL = 2e-5


def labelled(scopes: list[Scope]) -> dict[str, tuple[Array, Array]]:
    """By head, vectors and their labels."""
    encoder, found = Encoder(DEFAULT_MODEL), defaultdict[str, list[Any]](list)
    for scope in scopes:
        whole = batch(scope, scope.questions, [*scope.texts])
        if not any(whole.heads.values()):
            continue
        texts, data = encoder.passages(whole.texts)
        turns = [encoder.query(one.text) for one in whole.questions if whole.heads["need"]]
        bits = b"".join(split_bits(one, DEFAULT_DIMENSIONS // 8)[1] for one in data or ())
        # Only a text of several sentences has their signs.
        several = np.bincount(whole.owners)[whole.owners] > 1
        for name in ("fact", "news", "need", "past"):
            found[name] += zip(
                turns if name in ("need", "past") else texts, whole.heads[name], strict=False
            )
        if labels := whole.heads["sentence"]:
            signs = unit_signs(bits, DEFAULT_DIMENSIONS)
            found["sentence"] += zip(signs, np.array(labels)[several], strict=True)
    return {
        name: (np.array([vector for vector, _ in own]), np.array([label for _, label in own]))
        for name, own in found.items()
    }


def fit_head(vectors: Array, labels: Array, pull: float = _PULL) -> list[float]:
    """The last weight is the constant."""
    values = np.hstack([vectors, np.ones((len(labels), 1))])
    loss = logistic_loss(values, labels, np.full(len(labels), 1 / len(labels)))
    zeros, bound = np.zeros(values.shape[1]), np.full(values.shape[1], np.inf)
    return [round(one, 3) for one in minimise(loss, zeros, pull, -bound, bound, zeros).tolist()]


def main() -> None:
    scopes = [one for own in embedder_sets() for one in scopes_of(Workbench(own), DEFAULT_MODEL)]
    heads = {name: fit_head(*own) for name, own in labelled(scopes).items()}
    FILE.write_text(json.dumps(heads) + "\n", "utf-8")


if __name__ == "__main__":
    main()
